# A C program on an installed vk_rdma:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   mpirun -n 2 vkrdma-run build/sum
# SPDX-License-Identifier: BSD-3-Clause

cmake_minimum_required(VERSION 3.16)
project(sum C)

find_package(vkrdma 1.0 REQUIRED)
find_package(MPI REQUIRED COMPONENTS C)

add_executable(sum sum.c)

# Ahead of MPI, the program also runs under Open MPI without vkrdma-run.
target_link_libraries(sum PRIVATE vkrdma::vkrdma MPI::MPI_C)
