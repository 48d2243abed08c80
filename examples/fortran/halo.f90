! Each rank has a matrix in Vulkan device memory, and sends the next rank its
! last column, which is contiguous, and its last row, which is strided. Then
! all ranks sum their matrices.
!
! SPDX-License-Identifier: BSD-3-Clause
program halo
    use, intrinsic :: iso_c_binding
    use mpi_f08
    use vkrdma
    implicit none

    integer, parameter :: m = 40000, n = 24
    real(c_float), pointer :: a(:, :)
    real(c_float), allocatable :: host(:, :), expected(:, :)
    real(c_float) :: row(n)
    integer :: me, ranks, next, previous, other
    integer(c_int64_t) :: direct
    type(MPI_Datatype) :: row_type
    type(c_ptr) :: memory
    logical :: passed

    call MPI_Init()
    call MPI_Comm_rank(MPI_COMM_WORLD, me)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    next = modulo(me + 1, ranks)
    previous = modulo(me - 1, ranks)

    call vkrdma_alloc(c_sizeof(0.0_c_float) * m * n, memory)
    call c_f_pointer(memory, a, [m, n])
    host = initial(me)
    call vkrdma_copy(a, host)

    ! MPI gets a first element, and never a section: the compiler would copy
    ! that with the CPU. A datatype says where the other elements are.
    call MPI_Sendrecv(a(1, n), m, MPI_REAL, next, 0, &
                      a(1, 1), m, MPI_REAL, previous, 0, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)

    call MPI_Type_vector(n, 1, m, MPI_REAL, row_type)
    call MPI_Type_commit(row_type)
    call MPI_Sendrecv(a(m, 1), 1, row_type, next, 1, &
                      a(1, 1), 1, row_type, previous, 1, &
                      MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    call MPI_Type_free(row_type)

    ! vkrdma_copy() does take sections.
    call vkrdma_copy(row, a(1, :))
    expected = exchanged(me)
    passed = all(nint(row) == nint(expected(1, :)))

    call MPI_Allreduce(MPI_IN_PLACE, a(1, 1), m * n, MPI_REAL, MPI_SUM, &
                       MPI_COMM_WORLD)
    call vkrdma_copy(host, a)
    expected = 0
    do other = 0, ranks - 1
        expected = expected + exchanged(other)
    end do
    passed = passed .and. all(nint(host) == nint(expected))

    call vkrdma_counter_read(VKRDMA_COUNTER_PEER, bytes=direct)
    call MPI_Allreduce(MPI_IN_PLACE, direct, 1, MPI_INTEGER8, MPI_SUM, &
                       MPI_COMM_WORLD)
    call MPI_Allreduce(MPI_IN_PLACE, passed, 1, MPI_LOGICAL, MPI_LAND, &
                       MPI_COMM_WORLD)
    if (me == 0) then
        print "(a, i0, a)", "moved:  ", direct, " bytes device to device"
        print "(2a)", "check:  ", merge("passed", "FAILED", passed)
    end if

    call vkrdma_free(memory)
    call MPI_Finalize()
    if (.not. passed) stop 1

contains

    ! Small whole numbers, whose sums are exact in any order.
    function initial(owner) result(matrix)
        integer, intent(in) :: owner
        real(c_float), allocatable :: matrix(:, :)
        integer :: i, j

        allocate (matrix(m, n))
        do concurrent(i=1:m, j=1:n)
            matrix(i, j) = real(modulo(i + 37 * j + 101 * owner, 1009), c_float)
        end do
    end function

    ! What a rank holds after both messages.
    function exchanged(owner) result(matrix)
        integer, intent(in) :: owner
        real(c_float), allocatable :: matrix(:, :), sender(:, :)

        allocate (matrix, source=initial(owner))
        allocate (sender, source=initial(modulo(owner - 1, ranks)))
        matrix(:, 1) = sender(:, n)
        matrix(1, :) = sender(m, :)

        ! The corner has come by both messages, from two ranks back.
        sender = initial(modulo(owner - 2, ranks))
        matrix(1, 1) = sender(m, n)
    end function

end program
