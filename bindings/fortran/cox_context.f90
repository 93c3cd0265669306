! The part of the module `cox` for contexts: spawning, allocating, messages and attributes.
!
!     call cox_spawn([character(8) :: './cell', '17'], child, options='-n 4')
!     call cox_wait(child, info)
!     call cox_task_stdout(child, text)
!
! With no `timeout`, in seconds, a call waits for as long as it takes. `stat` gets 0, or a code such
! as COX_ETIMEDOUT with cox_last_error() set. Without it a failure stops the program, as ALLOCATE's
! does.
module cox_context
  use, intrinsic :: iso_c_binding
  use cox_c
  implicit none

  integer, parameter :: COX_ANY = -1
  integer, parameter :: COX_TASK_HELD = 0, COX_TASK_QUEUED = 1, COX_TASK_STARTING = 2, &
      COX_TASK_RUNNING = 3, COX_TASK_DONE = 4, COX_TASK_FAILED = 5, COX_TASK_CANCELLED = 6, &
      COX_TASK_TIMEOUT = 7, COX_TASK_LOST = 8
  ! Linux's, on x86, ARM, POWER and RISC-V.
  integer, parameter :: COX_ENOENT = 2, COX_ESRCH = 3, COX_ECHILD = 10, COX_EAGAIN = 11, &
      COX_EDEADLK = 35, COX_EMSGSIZE = 90, COX_ENOTCONN = 107, COX_ETIMEDOUT = 110, COX_EDQUOT = 122

  integer, parameter, private :: FIRST_TEXT_BYTES = 4096

  type, bind(c) :: cox_context_info
    integer(c_int64_t) :: job
    integer(c_int) :: task, parent, depth, size
    integer(c_int64_t) :: reserved(8)
  end type

  type, bind(c) :: cox_room
    integer(c_int) :: cpus, gpus
    integer(c_int64_t) :: mem_bytes
    real(c_double) :: wait_seconds
    integer(c_int64_t) :: reserved(8)
  end type

  type, bind(c) :: cox_message_info
    integer(c_int) :: from, tag
    integer(c_size_t) :: size ! in bytes
    integer(c_int64_t) :: reserved(4)
  end type

  type :: cox_task_info
    integer :: task, parent, state, exit_code, cpus, hosts
    real(c_double) :: wall_seconds, cpu_seconds
    integer(c_int64_t) :: peak_bytes
    character(:), allocatable :: reason
  end type

  type, bind(c), private :: c_task_info
    integer(c_int) :: task, parent, state, exit_code, cpus, hosts
    real(c_double) :: wall_seconds, cpu_seconds
    integer(c_int64_t) :: peak_bytes
    character(kind=c_char) :: reason(256)
    integer(c_int64_t) :: reserved(8)
  end type

  ! The list is not an optional argument, since gfortran takes an empty one for absent.
  interface cox_wait_any
    module procedure wait_any_child, wait_any_listed
  end interface
  interface cox_wait_all
    module procedure wait_all_children, wait_all_listed
  end interface
  ! Each takes a scalar or an array of any rank, or text, which is received into an allocatable.
  interface cox_send
    module procedure send_double, send_float, send_int8, send_int32, send_int64, send_text
  end interface
  interface cox_recv
    module procedure recv_double, recv_float, recv_int8, recv_int32, recv_int64, recv_text
  end interface

contains

  ! Between the two languages

  ! A result of C's as one number: itself, or the error's code made negative.
  integer function outcome(result)
    integer(c_int), intent(in) :: result
    integer(c_int), pointer :: errno
    call c_f_pointer(c_errno_location(), errno)
    outcome = merge(-errno, result, result < 0)
  end function

  subroutine settle(result, stat, value)
    integer, intent(in) :: result
    integer, intent(out), optional :: stat, value
    character(:), allocatable :: message
    if (present(value)) value = max(result, -1)
    if (present(stat)) then
      stat = max(-result, 0)
    else if (result < 0) then
      message = 'cox: '//from_c(c_last_error())
      error stop message
    end if
  end subroutine

  real(c_double) function seconds(timeout)
    real, intent(in), optional :: timeout
    seconds = -1
    if (present(timeout)) seconds = timeout
  end function

  integer(c_int) function given_or(number, fallback)
    integer, intent(in), optional :: number
    integer, intent(in) :: fallback
    given_or = fallback
    if (present(number)) given_or = number
  end function

  function optional_to_c(given) result(text)
    character(*), intent(in), optional :: given
    character(:), allocatable :: text
    text = c_null_char
    if (present(given)) text = to_c(given)
  end function

  subroutine settle_task(result, given, info, stat)
    integer, intent(in) :: result
    type(c_task_info), intent(in), target :: given
    type(cox_task_info), intent(out), optional :: info
    integer, intent(out), optional :: stat
    call settle(result, stat)
    if (result < 0 .or. .not. present(info)) return
    info = cox_task_info(given%task, given%parent, given%state, given%exit_code, given%cpus, &
        given%hosts, given%wall_seconds, given%cpu_seconds, given%peak_bytes)
    info%reason = from_c(c_loc(given%reason))
  end subroutine

  ! Tasks

  subroutine cox_get_context(info, stat)
    type(cox_context_info), intent(out), target :: info
    integer, intent(out), optional :: stat
    call settle(outcome(c_get_context(c_loc(info))), stat)
  end subroutine

  subroutine cox_get_task(task, info, stat)
    integer, intent(in) :: task
    type(cox_task_info), intent(out) :: info
    integer, intent(out), optional :: stat
    type(c_task_info), target :: given
    call settle_task(outcome(c_get_task(task, c_loc(given))), given, info, stat)
  end subroutine

  subroutine cox_spawn(argv, task, options, allocation, stat)
    character(*), intent(in) :: argv(:)
    integer, intent(out), optional :: task, stat
    character(*), intent(in), optional :: options
    integer, intent(in), optional :: allocation
    character(len(argv) + 1, c_char), target :: words(size(argv))
    type(c_ptr), target :: addresses(size(argv) + 1)
    integer :: i
    addresses = c_null_ptr
    do i = 1, size(argv)
      words(i) = to_c(argv(i))
      addresses(i) = c_loc(words(i)(1:1))
    end do
    if (present(allocation)) then
      i = outcome(c_spawn_on(allocation, optional_to_c(options), c_loc(addresses)))
    else
      i = outcome(c_spawn(optional_to_c(options), c_loc(addresses)))
    end if
    call settle(i, stat, task)
  end subroutine

  subroutine cox_wait(task, info, timeout, stat)
    integer, intent(in) :: task
    type(cox_task_info), intent(out), optional :: info
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    type(c_task_info), target :: given
    call settle_task(outcome(c_wait(task, seconds(timeout), c_loc(given))), given, info, stat)
  end subroutine

  subroutine wait_any_child(info, timeout, stat)
    type(cox_task_info), intent(out) :: info
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    type(c_task_info), target :: given
    call settle_task(outcome(c_wait_any(c_null_ptr, 0_c_size_t, seconds(timeout), c_loc(given))), &
        given, info, stat)
  end subroutine

  subroutine wait_any_listed(tasks, info, timeout, stat)
    integer, intent(in) :: tasks(:)
    type(cox_task_info), intent(out) :: info
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    type(c_task_info), target :: given
    integer(c_int), target :: list(size(tasks) + 1) ! so that an empty one has an address
    list = [tasks, 0]
    call settle_task(outcome(c_wait_any(c_loc(list), size(tasks, kind=c_size_t), &
        seconds(timeout), c_loc(given))), given, info, stat)
  end subroutine

  subroutine wait_all_children(failures, timeout, stat)
    integer, intent(out), optional :: failures
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    call settle(outcome(c_wait_all(c_null_ptr, 0_c_size_t, seconds(timeout))), stat, failures)
  end subroutine

  subroutine wait_all_listed(tasks, failures, timeout, stat)
    integer, intent(in) :: tasks(:)
    integer, intent(out), optional :: failures
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    integer(c_int), target :: list(size(tasks) + 1)
    list = [tasks, 0]
    call settle(outcome(c_wait_all(c_loc(list), size(tasks, kind=c_size_t), seconds(timeout))), &
        stat, failures)
  end subroutine

  subroutine take_output(address, length, text, stat)
    type(c_ptr), intent(in) :: address
    integer(c_size_t), intent(in) :: length
    character(:), allocatable, intent(out) :: text
    integer, intent(out), optional :: stat
    character(length, c_char), pointer :: letters
    call settle(outcome(merge(0, -1, c_associated(address))), stat)
    text = ''
    if (.not. c_associated(address)) return
    call c_f_pointer(address, letters)
    text = letters
    call c_free(address)
  end subroutine

  subroutine cox_task_stdout(task, text, stat)
    integer, intent(in) :: task
    character(:), allocatable, intent(out) :: text
    integer, intent(out), optional :: stat
    integer(c_size_t), target :: length
    type(c_ptr) :: address
    length = 0
    address = c_task_stdout(task, c_loc(length))
    call take_output(address, length, text, stat)
  end subroutine

  subroutine cox_task_stderr(task, text, stat)
    integer, intent(in) :: task
    character(:), allocatable, intent(out) :: text
    integer, intent(out), optional :: stat
    integer(c_size_t), target :: length
    type(c_ptr) :: address
    length = 0
    address = c_task_stderr(task, c_loc(length))
    call take_output(address, length, text, stat)
  end subroutine

  subroutine cox_cancel(task, stat)
    integer, intent(in) :: task
    integer, intent(out), optional :: stat
    call settle(outcome(c_cancel(task)), stat)
  end subroutine

  ! Allocating

  subroutine cox_available(room, options, stat)
    type(cox_room), intent(out), target :: room
    character(*), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call settle(outcome(c_available(optional_to_c(options), c_loc(room))), stat)
  end subroutine

  subroutine cox_allocate(allocation, options, timeout, stat)
    integer, intent(out) :: allocation
    character(*), intent(in), optional :: options
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    call settle(outcome(c_allocate(optional_to_c(options), seconds(timeout))), stat, allocation)
  end subroutine

  subroutine cox_release(allocation, stat)
    integer, intent(in) :: allocation
    integer, intent(out), optional :: stat
    call settle(outcome(c_release(allocation)), stat)
  end subroutine

  ! Attributes, which are text here

  subroutine cox_attr_set(name, value, stat)
    character(*), intent(in) :: name
    character(*), intent(in), target :: value
    integer, intent(out), optional :: stat
    call settle(outcome(c_attr_set(to_c(name), c_loc(value), len_trim(value, c_size_t))), stat)
  end subroutine

  subroutine read_attribute(name, waits, value, timeout, stat)
    character(*), intent(in) :: name
    logical, intent(in) :: waits
    character(:), allocatable, intent(out), target :: value
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    integer :: result
    value = repeat(' ', FIRST_TEXT_BYTES)
    do
      if (waits) then
        result = outcome(c_attr_wait(to_c(name), c_loc(value), len(value, c_size_t), &
            seconds(timeout)))
      else
        result = outcome(c_attr_get(to_c(name), c_loc(value), len(value, c_size_t)))
      end if
      if (result /= -COX_EMSGSIZE) exit
      value = repeat(value, 16)
    end do
    value = value(:result)
    call settle(result, stat)
  end subroutine

  subroutine cox_attr_get(name, value, stat)
    character(*), intent(in) :: name
    character(:), allocatable, intent(out) :: value
    integer, intent(out), optional :: stat
    call read_attribute(name, .false., value, stat=stat)
  end subroutine

  subroutine cox_attr_wait(name, value, timeout, stat)
    character(*), intent(in) :: name
    character(:), allocatable, intent(out) :: value
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    call read_attribute(name, .true., value, timeout, stat)
  end subroutine

  subroutine cox_attr_test(name, exists, stat)
    character(*), intent(in) :: name
    logical, intent(out) :: exists
    integer, intent(out), optional :: stat
    integer :: result
    call settle(outcome(c_attr_test(to_c(name))), stat, result)
    exists = result == 1
  end subroutine

  ! With no `expected` it is set only if it has no value.
  subroutine cox_attr_swap(name, value, swapped, expected, stat)
    character(*), intent(in) :: name
    character(*), intent(in), target :: value
    logical, intent(out) :: swapped
    character(*), intent(in), optional :: expected
    integer, intent(out), optional :: stat
    character(:), allocatable, target :: old
    integer :: result
    old = optional_to_c(expected)
    call settle(outcome(c_attr_swap(to_c(name), merge(c_loc(old), c_null_ptr, present(expected)), &
        len(old, c_size_t) - 1, c_loc(value), len_trim(value, c_size_t))), stat, result)
    swapped = result == 1
  end subroutine

  ! Messages

  subroutine cox_probe(info, from, tag, timeout, stat)
    type(cox_message_info), intent(out), target :: info
    integer, intent(in), optional :: from, tag
    real, intent(in), optional :: timeout
    integer, intent(out), optional :: stat
    call settle(outcome(c_probe(given_or(from, COX_ANY), given_or(tag, COX_ANY), seconds(timeout), &
        c_loc(info))), stat)
  end subroutine

  subroutine send_any(to, data, bits, tag, stat)
    integer, intent(in) :: to, bits
    type(*), intent(in), target :: data(..)
    integer, intent(in), optional :: tag
    integer, intent(out), optional :: stat
    call settle(outcome(c_send(to, given_or(tag, 0), address_of(data), &
        size(data, kind=c_size_t) * (bits / 8))), stat)
  end subroutine

  integer function recv_any(data, bits, from, tag, timeout, info)
    type(*), intent(inout), target :: data(..)
    integer, intent(in) :: bits
    integer, intent(in), optional :: from, tag
    real, intent(in), optional :: timeout
    type(cox_message_info), intent(out), optional :: info
    type(cox_message_info), target :: given
    recv_any = outcome(c_recv(given_or(from, COX_ANY), given_or(tag, COX_ANY), address_of(data), &
        size(data, kind=c_size_t) * (bits / 8), seconds(timeout), c_loc(given)))
    if (present(info) .and. recv_any >= 0) info = given
  end function

  subroutine send_text(to, data, tag, stat)
    integer, intent(in) :: to
    character(*), intent(in) :: data
    integer, intent(in), optional :: tag
    integer, intent(out), optional :: stat
    call send_int8(to, transfer(data, [0_c_int8_t], len_trim(data)), tag, stat)
  end subroutine

  subroutine recv_text(data, from, tag, timeout, info, stat)
    character(:), allocatable, intent(out), target :: data
    integer, intent(in), optional :: from, tag
    real, intent(in), optional :: timeout
    type(cox_message_info), intent(out), optional :: info
    integer, intent(out), optional :: stat
    integer :: result
    data = repeat(' ', FIRST_TEXT_BYTES)
    do
      result = recv_any(data, 8 * len(data), from, tag, timeout, info)
      if (result /= -COX_EMSGSIZE) exit
      data = repeat(data, 16)
    end do
    data = data(:result)
    call settle(result, stat)
  end subroutine

  subroutine send_double(to, data, tag, stat)
    integer, intent(in) :: to
    real(c_double), intent(in), contiguous, target :: data(..)
    integer, intent(in), optional :: tag
    integer, intent(out), optional :: stat
    call send_any(to, data, storage_size(data), tag, stat)
  end subroutine

  subroutine send_float(to, data, tag, stat)
    integer, intent(in) :: to
    real(c_float), intent(in), contiguous, target :: data(..)
    integer, intent(in), optional :: tag
    integer, intent(out), optional :: stat
    call send_any(to, data, storage_size(data), tag, stat)
  end subroutine

  subroutine send_int8(to, data, tag, stat)
    integer, intent(in) :: to
    integer(c_int8_t), intent(in), contiguous, target :: data(..)
    integer, intent(in), optional :: tag
    integer, intent(out), optional :: stat
    call send_any(to, data, storage_size(data), tag, stat)
  end subroutine

  subroutine send_int32(to, data, tag, stat)
    integer, intent(in) :: to
    integer(c_int32_t), intent(in), contiguous, target :: data(..)
    integer, intent(in), optional :: tag
    integer, intent(out), optional :: stat
    call send_any(to, data, storage_size(data), tag, stat)
  end subroutine

  subroutine send_int64(to, data, tag, stat)
    integer, intent(in) :: to
    integer(c_int64_t), intent(in), contiguous, target :: data(..)
    integer, intent(in), optional :: tag
    integer, intent(out), optional :: stat
    call send_any(to, data, storage_size(data), tag, stat)
  end subroutine

  subroutine recv_double(data, from, tag, timeout, info, stat)
    real(c_double), intent(inout), contiguous, target :: data(..)
    integer, intent(in), optional :: from, tag
    real, intent(in), optional :: timeout
    type(cox_message_info), intent(out), optional :: info
    integer, intent(out), optional :: stat
    call settle(recv_any(data, storage_size(data), from, tag, timeout, info), stat)
  end subroutine

  subroutine recv_float(data, from, tag, timeout, info, stat)
    real(c_float), intent(inout), contiguous, target :: data(..)
    integer, intent(in), optional :: from, tag
    real, intent(in), optional :: timeout
    type(cox_message_info), intent(out), optional :: info
    integer, intent(out), optional :: stat
    call settle(recv_any(data, storage_size(data), from, tag, timeout, info), stat)
  end subroutine

  subroutine recv_int8(data, from, tag, timeout, info, stat)
    integer(c_int8_t), intent(inout), contiguous, target :: data(..)
    integer, intent(in), optional :: from, tag
    real, intent(in), optional :: timeout
    type(cox_message_info), intent(out), optional :: info
    integer, intent(out), optional :: stat
    call settle(recv_any(data, storage_size(data), from, tag, timeout, info), stat)
  end subroutine

  subroutine recv_int32(data, from, tag, timeout, info, stat)
    integer(c_int32_t), intent(inout), contiguous, target :: data(..)
    integer, intent(in), optional :: from, tag
    real, intent(in), optional :: timeout
    type(cox_message_info), intent(out), optional :: info
    integer, intent(out), optional :: stat
    call settle(recv_any(data, storage_size(data), from, tag, timeout, info), stat)
  end subroutine

  subroutine recv_int64(data, from, tag, timeout, info, stat)
    integer(c_int64_t), intent(inout), contiguous, target :: data(..)
    integer, intent(in), optional :: from, tag
    real, intent(in), optional :: timeout
    type(cox_message_info), intent(out), optional :: info
    integer, intent(out), optional :: stat
    call settle(recv_any(data, storage_size(data), from, tag, timeout, info), stat)
  end subroutine
end module cox_context
