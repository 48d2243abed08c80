! The Fortran module. It is installed as source, since a compiled module suits
! only the compiler that made it.
!
! SPDX-License-Identifier: BSD-3-Clause
module vkrdma
    use, intrinsic :: iso_c_binding
    use, intrinsic :: iso_fortran_env, only: error_unit
    implicit none
    private

    public :: vkrdma_alloc, vkrdma_free, vkrdma_copy, vkrdma_counter_read

    ! Values of ucs_status_t
    integer, parameter, public :: VKRDMA_OK = 0
    integer, parameter, public :: VKRDMA_ERR_NO_MEMORY = -4
    integer, parameter, public :: VKRDMA_ERR_INVALID_PARAM = -5

    enum, bind(c)
        enumerator :: VKRDMA_COUNTER_STAGED = 5, VKRDMA_COUNTER_PEER = 6
    end enum
    public :: VKRDMA_COUNTER_STAGED, VKRDMA_COUNTER_PEER

    integer, parameter :: RANK_MAX = 4

    ! Where the elements of an array lie; strides are in bytes.
    type :: section
        class(*), pointer :: element => null() ! The first
        integer(c_intptr_t) :: first = 0
        integer(c_intptr_t) :: strides(RANK_MAX) = 0
    end type

    ! vkrdma_strided_copy_t
    type, bind(c) :: strided_copy
        integer(c_intptr_t) :: dst, src
        integer(c_size_t) :: width, rows, planes
        integer(c_size_t) :: dst_row_pitch, src_row_pitch
        integer(c_size_t) :: dst_plane_pitch, src_plane_pitch
    end type

    ! A ucs_status_t is one byte.
    interface
        integer(c_int8_t) function c_alloc(length, address) &
                bind(c, name="vkrdma_alloc")
            import
            integer(c_size_t), value :: length
            type(c_ptr), intent(inout) :: address
        end function

        integer(c_int8_t) function c_free(address) bind(c, name="vkrdma_free")
            import
            type(c_ptr), value :: address
        end function

        integer(c_int8_t) function c_memcpy_strided(copy) &
                bind(c, name="vkrdma_memcpy_strided")
            import
            type(strided_copy), intent(in) :: copy
        end function

        integer(c_int8_t) function c_counter_read(counter, operations, bytes) &
                bind(c, name="vkrdma_counter_read")
            import
            integer(c_int), value :: counter
            integer(c_int64_t), intent(out), optional :: operations, bytes
        end function
    end interface

    interface vkrdma_alloc
        module procedure alloc_int32, alloc_int64
    end interface

contains

    ! As ALLOCATE does: without "stat", a failure ends the program.
    subroutine conclude(name, status, stat)
        character(*), intent(in) :: name
        integer, intent(in) :: status
        integer, intent(out), optional :: stat

        if (present(stat)) then
            stat = status
        else if (status /= VKRDMA_OK) then
            error stop "vk_rdma: " // name // " failed; see the message above"
        end if
    end subroutine

    integer function refuse(name, cause)
        character(*), intent(in) :: name, cause

        write (error_unit, "(4a)") "vk_rdma: ", name, ": ", cause
        flush (error_unit)
        refuse = VKRDMA_ERR_INVALID_PARAM
    end function

    ! Allocate Vulkan device memory, to which c_f_pointer() gives a shape.
    subroutine alloc_int64(bytes, address, stat)
        integer(c_int64_t), intent(in) :: bytes
        type(c_ptr), intent(out) :: address
        integer, intent(out), optional :: stat
        integer :: status

        address = c_null_ptr
        if (bytes < 0) then
            status = refuse("vkrdma_alloc", "the length is negative: " // &
                            "compute it in integer(c_size_t)")
        else
            status = c_alloc(int(bytes, c_size_t), address)
        end if
        call conclude("vkrdma_alloc", status, stat)
    end subroutine

    subroutine alloc_int32(bytes, address, stat)
        integer(c_int32_t), intent(in) :: bytes
        type(c_ptr), intent(out) :: address
        integer, intent(out), optional :: stat

        call alloc_int64(int(bytes, c_int64_t), address, stat)
    end subroutine

    subroutine vkrdma_free(address, stat)
        type(c_ptr), intent(in) :: address
        integer, intent(out), optional :: stat

        call conclude("vkrdma_free", int(c_free(address)), stat)
    end subroutine

    subroutine vkrdma_counter_read(counter, operations, bytes, stat)
        integer(c_int), intent(in) :: counter
        integer(c_int64_t), intent(out), optional :: operations, bytes
        integer, intent(out), optional :: stat

        call conclude("vkrdma_counter_read", &
                      int(c_counter_read(counter, operations, bytes)), stat)
    end subroutine

    integer(c_intptr_t) function address_of(element)
        type(*), intent(in), target :: element

        address_of = transfer(c_loc(element), address_of)
    end function

    ! Point at an element, which is not read. Steps count from the lower bounds,
    ! since gfortran keeps the caller's where the standard has 1.
    subroutine locate(array, steps, element)
        class(*), intent(in), target :: array(..)
        integer, intent(in) :: steps(RANK_MAX)
        class(*), pointer, intent(out) :: element
        integer(c_size_t) :: i(RANK_MAX)

        nullify (element)
        select rank (array)
        rank (0)
            element => array
        rank (1)
            i(:1) = lbound(array, kind=c_size_t) + steps(:1)
            element => array(i(1))
        rank (2)
            i(:2) = lbound(array, kind=c_size_t) + steps(:2)
            element => array(i(1), i(2))
        rank (3)
            i(:3) = lbound(array, kind=c_size_t) + steps(:3)
            element => array(i(1), i(2), i(3))
        rank (4)
            i = lbound(array, kind=c_size_t) + steps
            element => array(i(1), i(2), i(3), i(4))
        end select
    end subroutine

    ! For an array that is not empty.
    subroutine describe(array, extents, found)
        class(*), intent(in), target :: array(..)
        integer(c_size_t), intent(in) :: extents(RANK_MAX)
        type(section), intent(out) :: found
        integer :: steps(RANK_MAX), d
        class(*), pointer :: next

        steps = 0
        call locate(array, steps, found%element)
        found%first = address_of(found%element)
        do d = 1, RANK_MAX
            if (extents(d) > 1) then
                steps(d) = 1
                call locate(array, steps, next)
                found%strides(d) = address_of(next) - found%first
                steps(d) = 0
            end if
        end do
    end subroutine

    ! Leading dimensions that have no gaps make a row. The next two are the
    ! library's rows and planes, and each index of the others is a call.
    integer function copy_sections(to, from, extents, element) result(status)
        type(section), intent(in) :: to, from
        integer(c_size_t), intent(in) :: extents(RANK_MAX), element
        integer(c_size_t), dimension(RANK_MAX) :: n, dst, src
        integer(c_size_t) :: width, i, j
        integer :: d, left

        width = element
        n = 1
        dst = 0
        src = 0
        left = 0
        do d = 1, RANK_MAX
            if (extents(d) == 1) then
                cycle
            else if (left == 0 .and. to%strides(d) == width .and. &
                     from%strides(d) == width) then
                width = width * extents(d)
            else
                left = left + 1
                n(left) = extents(d)
                dst(left) = to%strides(d)
                src(left) = from%strides(d)
            end if
        end do

        if (left == 0) then
            dst(1) = width
            src(1) = width
        end if

        do j = 0, n(4) - 1
            do i = 0, n(3) - 1
                status = c_memcpy_strided(strided_copy( &
                        to%first + i * dst(3) + j * dst(4), &
                        from%first + i * src(3) + j * src(4), &
                        width, n(1), n(2), dst(1), src(1), dst(2), src(2)))
                if (status /= VKRDMA_OK) return
            end do
        end do
    end function

    integer function copy_arrays(dst, src) result(status)
        class(*), intent(in), target :: dst(..), src(..)
        character(*), parameter :: name = "vkrdma_copy"
        integer(c_size_t) :: extents(RANK_MAX)
        type(section) :: to, from

        status = VKRDMA_OK
        if (rank(dst) /= rank(src) .or. rank(dst) > RANK_MAX) then
            status = refuse(name, "give both sides one rank, of at most 4")
        else if (any(shape(dst, c_size_t) /= shape(src, c_size_t))) then
            status = refuse(name, "the shapes of the two sides differ")
        end if
        if (status /= VKRDMA_OK) return

        extents = 1
        extents(:rank(dst)) = shape(dst, c_size_t)
        if (any(extents == 0)) return

        call describe(dst, extents, to)
        call describe(src, extents, from)
        if (.not. same_type_as(to%element, from%element) .or. &
            storage_size(to%element) /= storage_size(from%element)) then
            status = refuse(name, "the types of the two sides differ: " // &
                            "convert the data on the host")
        else if (any(to%strides < 0) .or. any(from%strides < 0)) then
            status = refuse(name, "a section runs backward: " // &
                            "reverse the data on the host")
        else
            status = copy_sections(to, from, extents, &
                                   storage_size(to%element, c_size_t) / 8)
        end if
    end function

    ! dst = src, for scalars, arrays and sections on the host or on a GPU. The
    ! arguments come by descriptor, so the compiler makes no copy of them.
    subroutine vkrdma_copy(dst, src, stat)
        class(*), intent(inout), target :: dst(..)
        class(*), intent(in), target :: src(..)
        integer, intent(out), optional :: stat

        call conclude("vkrdma_copy", copy_arrays(dst, src), stat)
    end subroutine

end module
