# A Fortran program on an installed vk_rdma:
#   cmake -B build -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build
#   mpirun -n 2 vkrdma-run build/halo
# SPDX-License-Identifier: BSD-3-Clause

cmake_minimum_required(VERSION 3.16)
project(halo Fortran)

find_package(vkrdma 1.0 REQUIRED COMPONENTS Fortran)
find_package(MPI REQUIRED COMPONENTS Fortran)

add_executable(halo halo.f90)
target_link_libraries(halo PRIVATE vkrdma::fortran MPI::MPI_Fortran)
