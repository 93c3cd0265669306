! Every call of the module's part on contexts, as the first task of a job with one more CPU free.
program grower
  use cox
  use, intrinsic :: iso_fortran_env
  implicit none
  type(cox_context_info) :: me
  type(cox_task_info) :: info
  type(cox_message_info) :: message
  type(cox_room) :: room
  character(:), allocatable :: text
  character(200) :: words(2)
  real(real64) :: x(6)
  integer :: child, sleeper, allocation, failures, stat, number
  logical :: flag

  call cox_get_context(me)
  if (me%parent >= 0) then
    x = 0
    call cox_recv(x(::2), from=me%parent, tag=7)
    call cox_send(me%parent, 2 * x, tag=8)
    call cox_send(me%parent, me%task)
    call cox_send(me%parent, repeat('ab', 5000))
    call get_command_argument(1, words(1))
    call cox_attr_set('word', words(1))
    write (output_unit, '(a)') 'out'
    write (error_unit, '(a)') 'err'
    stop 3, quiet=.true.
  end if
  call check(me%task == 0 .and. me%depth == 0 .and. me%size == 1, 'the context')

  call cox_allocate(allocation, '-n 1')
  call cox_allocate(number, '-n 1', timeout=0.0, stat=stat)
  call check(stat == COX_EAGAIN .and. number == -1, 'only if free')
  call cox_spawn(['true'], allocation=allocation)
  call cox_wait_any(info)
  call check(info%task == 1 .and. info%state == COX_TASK_DONE, 'a wait for any')
  call cox_release(allocation)
  call cox_allocate(allocation, '-n 1')
  call cox_available(room, '-n 1')
  call check(room%cpus == 0 .and. room%mem_bytes > 0, 'the room')
  call cox_release(allocation)

  call get_command_argument(0, words(1))
  words(2) = 'two words'
  call cox_spawn(words, child, options='--capture')
  call cox_wait(child, timeout=0.01, stat=stat)
  call check(stat == COX_ETIMEDOUT, 'a timeout')
  call cox_attr_get('word', text, stat)
  call check(stat == COX_ENOENT .and. index(cox_last_error(), 'word') > 0, 'no attribute')
  call cox_send(child, [1d0, 2d0, 3d0], tag=7)
  call cox_probe(message)
  call check(message%from == child .and. message%tag == 8 .and. message%size == 48, 'a probe')
  call cox_recv(number, stat=stat)
  call check(stat == COX_EMSGSIZE, 'a small buffer')
  call cox_recv(x)
  call cox_recv(number, info=message)
  call check(all(nint(x) == [2, 0, 4, 0, 6, 0]) .and. number == child, 'numbers')
  call cox_recv(text, child)
  call check(len(text) == 10000 .and. text == repeat('ab', 5000) .and. message%tag == 0, 'text')
  call cox_attr_wait('word', text)
  call check(len(text) == 9 .and. text == 'two words', 'an attribute')
  call cox_attr_swap('word', 'other', flag)
  call check(.not. flag, 'a swap of what is set')
  call cox_attr_swap('word', repeat('x', 5000), flag, expected=text)
  call cox_attr_get('word', text)
  call check(flag .and. text == repeat('x', 5000), 'a swap')
  call cox_attr_test('word', flag)
  call check(flag, 'a test')

  call cox_wait(child, info)
  call check(info%exit_code == 3 .and. info%parent == 0 .and. index(info%reason, '3') > 0, 'a wait')
  call cox_task_stdout(child, text)
  call check(text == 'out'//new_line('a'), 'its output')
  call cox_task_stderr(child, text)
  call check(text == 'err'//new_line('a'), 'its errors')

  call cox_spawn([character(5) :: 'sleep', '600'], sleeper)
  call cox_wait_all([integer ::], failures)
  call check(failures == 0, 'a wait for none')
  call cox_cancel(sleeper)
  call cox_wait_any([sleeper, child], info)
  call cox_wait_all()
  call cox_wait_all([1, child, sleeper], failures)
  call cox_get_task(sleeper, info)
  call check(failures == 2 .and. info%state == COX_TASK_CANCELLED, 'a wait for all')
  print '(a)', 'ok'

contains

  subroutine check(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (.not. holds) error stop what
  end subroutine
end program
