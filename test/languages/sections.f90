! The Fortran module: copies of sections, against the same assignment on the
! host, and its refusals. It prints one line for each case that fails.
!
! SPDX-License-Identifier: BSD-3-Clause
program sections
    use, intrinsic :: iso_c_binding
    use vkrdma
    implicit none

    integer, parameter :: extents(4) = [7, 6, 5, 4]
    integer(c_int), pointer :: a(:, :, :, :), shifted(:), ghosts(:, :, :, :)
    integer(c_int), allocatable :: bordered(:, :)
    integer(c_int) :: declared(0:6, -1:4)
    integer(c_int) :: model(7, 6, 5, 4), source(7, 6, 5, 4), one, five(5)
    complex(c_double_complex), pointer :: z(:, :)
    complex(c_double_complex) :: pairs(3), back(3)
    real(c_float) :: reals(7)
    type(c_ptr) :: memory, other
    integer :: i, stat, failures = 0

    source = reshape([(1000 + i, i=1, size(source))], extents)
    model = -source
    call vkrdma_alloc(c_sizeof(model), memory)
    call c_f_pointer(memory, a, extents)

    call vkrdma_copy(a, model)
    call expect_model("a whole array")

    call vkrdma_copy(a(2, :, 3, 1), source(1:6, 1, 1, 1))
    model(2, :, 3, 1) = source(1:6, 1, 1, 1)
    call expect_model("a row")

    call vkrdma_copy(a(2:6, 3, :, 2), source(1, 1:5, :, 4))
    model(2:6, 3, :, 2) = source(1, 1:5, :, 4)
    call expect_model("a face")

    call vkrdma_copy(a(:, :, 2:4, 2:3), source(:, :, 1:3, 1:4:3))
    model(:, :, 2:4, 2:3) = source(:, :, 1:3, 1:4:3)
    call expect_model("whole planes")

    call vkrdma_copy(a(::2, ::3, ::2, ::2), source(4:, 5:, 3:, 3:))
    model(::2, ::3, ::2, ::2) = source(4:, 5:, 3:, 3:)
    call expect_model("strides in four dimensions")

    call vkrdma_copy(a(1, :, :, 4), a(7, :, :, 1))
    model(1, :, :, 4) = model(7, :, :, 1)
    call expect_model("from the device to the device")

    call vkrdma_copy(a(3, 3, 3, 3), 42_c_int)
    model(3, 3, 3, 3) = 42
    call vkrdma_copy(one, a(4, 3, 3, 3))
    call expect("a scalar to the host", one == model(4, 3, 3, 3))
    call expect_model("a scalar")

    shifted(-2:) => a(5, 2, :, 2)
    call vkrdma_copy(five, shifted)
    call expect("other bounds", all(five == model(5, 2, :, 2)))

    ghosts(0:, -1:, 2:, 0:) => a
    allocate (bordered(0:6, -1:4))
    call vkrdma_copy(bordered, ghosts(:, :, 3, 0))
    call expect("an allocatable with bounds", all(bordered == model(:, :, 2, 1)))
    call vkrdma_copy(declared, ghosts(:, :, 2, 1))
    call expect("declared bounds", all(declared == model(:, :, 1, 2)))
    model = model + 1
    call vkrdma_copy(ghosts, model)
    call expect_model("a pointer with bounds")

    call vkrdma_copy(a(:, 2, 2, 2), 3 * source(:, 1, 1, 1))
    model(:, 2, 2, 2) = 3 * source(:, 1, 1, 1)
    call expect_model("an expression")

    call vkrdma_copy(a(2:1, :, 1, 1), source(5:4, :, 1, 1))
    call expect_model("an empty section")

    call vkrdma_copy(a(:, 1, 1, 1), source(1, :, 1, 1), stat)
    call expect("another shape", stat == VKRDMA_ERR_INVALID_PARAM)
    call vkrdma_copy(a(:, 1, 1, 1), source(:, 1:1, 1, 1), stat)
    call expect("another rank", stat == VKRDMA_ERR_INVALID_PARAM)
    reals = 1
    call vkrdma_copy(a(:, 1, 1, 1), reals, stat)
    call expect("another type", stat == VKRDMA_ERR_INVALID_PARAM)
    call vkrdma_copy(a(7:1:-1, 1, 1, 1), source(:, 1, 1, 1), stat)
    call expect("a backward section", stat == VKRDMA_ERR_INVALID_PARAM)
    call expect_model("a refusal writes nothing")

    call vkrdma_alloc(16 * 2 * 3, other)
    call c_f_pointer(other, z, [2, 3])
    pairs = [(cmplx(i, -i, c_double_complex), i=1, 3)]
    call vkrdma_copy(z(2, :), pairs)
    call vkrdma_copy(back, z(2, :))
    call expect("complex numbers", all(abs(back - pairs) <= 0))
    call vkrdma_free(other)

    call vkrdma_alloc(-1, other, stat)
    call expect("a negative length", stat == VKRDMA_ERR_INVALID_PARAM .and. &
                .not. c_associated(other))

    call vkrdma_free(memory, stat)
    call expect("free", stat == VKRDMA_OK)
    call vkrdma_copy(model, a, stat)
    call expect("freed memory", stat /= VKRDMA_OK)
    if (failures > 0) error stop

    print "(a)", "all passed; without stat, a failure ends the program"
    call vkrdma_copy(model, a)
    print "(a)", "failed: the program went on"

contains

    subroutine expect(name, holds)
        character(*), intent(in) :: name
        logical, intent(in) :: holds

        if (.not. holds) then
            print "(2a)", "failed: ", name
            failures = failures + 1
        end if
    end subroutine

    subroutine expect_model(name)
        character(*), intent(in) :: name
        integer(c_int) :: actual(7, 6, 5, 4)

        call vkrdma_copy(actual, a)
        call expect(name, all(actual == model))
    end subroutine

end program
