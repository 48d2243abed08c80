! Gives MPI a strided section of GPU memory, which the compiler copies.
!
! SPDX-License-Identifier: BSD-3-Clause
program mistake
    use, intrinsic :: iso_c_binding
    use mpi_f08
    use vkrdma
    implicit none

    real(c_float), pointer :: a(:, :)
    type(c_ptr) :: memory

    call vkrdma_alloc(4 * 8 * 8, memory)
    call MPI_Init()
    call c_f_pointer(memory, a, [8, 8])
    call MPI_Bcast(a(1, :), 8, MPI_REAL, 0, MPI_COMM_WORLD)
    call MPI_Finalize()
end program
