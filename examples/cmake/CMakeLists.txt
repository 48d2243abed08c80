# A C program on an installed vk_rdma:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   mpirun -n 2 vkrdma-run --layer build/sum
# SPDX-License-Identifier: BSD-3-Clause

cmake_minimum_required(VERSION 3.16)
project(sum C)

find_package(vkrdma 1.0 REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)
find_package(Vulkan REQUIRED)

add_executable(sum buffer.c sum.c)

# vkrdma goes ahead of MPI, so that its wrappers are found first.
target_link_libraries(sum PRIVATE vkrdma::vkrdma MPI::MPI_C Vulkan::Vulkan)
