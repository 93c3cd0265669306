! Uses all of the Fortran module, for tests/test_languages.py. steered.py is its twin.
module model
  use, intrinsic :: iso_fortran_env
  use cox
  implicit none

  type :: object
    real(real64), allocatable :: weights(:)
  end type

  character(6), parameter :: modes(2) = ['jacobi', 'sor   ']
  real(real64), target :: x = 1
  real(real32), target :: tolerance = 0.1
  integer, target :: n = 3, mode = 2
  integer(int64), target :: big = 0
  logical, target :: done = .false.
  character(8), target :: label = 'a b'
  integer(int64) :: owed = 0
  integer :: moves = 0
  type(object) :: objects(0:3)
  real(real64) :: u(0:4, 0:3) = 0, r(2, 2) = reshape([0.5, 2.0, 1.5, 3.0], [2, 2])

contains

  subroutine mark()
    type(cox_rect), allocatable :: cells(:)
    character(80) :: text
    allocate (cells, source=cox_arg_region('cells'))
    write (text, '(i0, 2(1x, f0.1), 1x, a, l2, 1x, a)') sum(cox_arg_ints('ids')), &
        cells(size(cells))%y1, cox_arg_double('force'), cox_arg_text('way'), &
        cox_arg_logical('hard'), modes(mode)
    call cox_reply(text)
  end subroutine

  subroutine balk()
    call cox_refuse('not today')
  end subroutine

  subroutine later()
    call cox_reply_later(owed)
  end subroutine

  subroutine reverse(bytes)
    integer(int8), intent(in) :: bytes(:)
    call cox_reply(bytes(size(bytes):1:-1))
  end subroutine

  subroutine draw()
    call cox_field('u', u(1:3, 1:2), 0d0, 2d0 * cox_rank(), 3d0, 2d0 * cox_rank() + 2)
    call cox_particles('gas', r(1, :), r(2, :), ids=[7_int64, 9_int64] + 10 * cox_rank())
  end subroutine

  logical function pack_object(id)
    integer(int64), intent(in) :: id
    call cox_pack(size(objects(id)%weights))
    call cox_pack(objects(id)%weights)
    pack_object = .true.
  end function

  logical function unpack_object(id, bytes)
    integer(int64), intent(in) :: id, bytes
    integer :: count
    call cox_unpack(count)
    allocate (objects(id)%weights(count))
    call cox_unpack(objects(id)%weights)
    unpack_object = bytes == 4 + 8 * count
  end function

  subroutine moved(id, from, to)
    integer(int64), intent(in) :: id
    integer, intent(in) :: from, to
    if (from /= to) moves = moves + 1
    if (from == cox_rank()) deallocate (objects(id)%weights)
  end subroutine
end module

program steered
  use model
  implicit none
  interface
    subroutine usleep(microseconds) bind(c)
      use, intrinsic :: iso_c_binding
      integer(c_int), value :: microseconds
    end subroutine
  end interface
  character(20) :: padded = 'x'
  logical :: joined
  integer(int64) :: id
  integer :: stat, held
  real(real64) :: total

  u(1:3, 1:2) = reshape([11, 12, 13, 21, 22, 23], [3, 2])
  call cox_init(joined)
  call cox_param(padded, x, 0d0, 2d0)
  call cox_describe('x', 'how far')
  call cox_param('tolerance', tolerance, 0.1, 0.7)
  call cox_param('n', n, 0, 9)
  call cox_param('big', big, 0_int64, huge(big))
  call cox_param('stop', done)
  call cox_param('mode', mode, 'jacobi|sor')
  call cox_param('label', label)
  if (.not. joined) then
    call cox_param('n', n, 0, 9, stat)
    if (stat /= -1 .or. index(cox_last_error(), 'twice') == 0) error stop 'no refusal'
  end if
  call cox_action('mark', 'ids: particles(gas), cells: region(u), force: double -5..5 = 1, ' // &
      'way: up|down = up, hard: bool = false', mark)
  call cox_describe('mark', 'Mark some.')
  call cox_action('balk', 'all ranks;', balk)
  call cox_action('later', '', later)
  call cox_ccs_handler('reverse', reverse, COX_MERGE_CONCAT)
  call cox_read_only('reverse')
  call cox_read_only('later')
  call cox_on_redraw(draw)
  call cox_objects(pack_object, unpack_object, moved)
  do id = 0, merge(3, -1, cox_rank() == 0)
    allocate (objects(id)%weights(id + 1), source=id + 0.5d0)
    call cox_object_add(id)
  end do

  call cox_publish('hello', 'rank ' // achar(iachar('0') + cox_rank()) // ';', gathered=.true.)
  call cox_panel('export default () => {}')
  call cox_progress(0.5d0)
  call cox_status('relaxing')
  do while (.not. done .and. (joined .or. cox_step_count() < 3))
    do id = 0, 3
      if (.not. allocated(objects(id)%weights)) cycle
      call cox_object_begin(id)
      call cox_object_cost(id, 0.01d0)
      call cox_object_end()
    end do
    call cox_series('x', x, COX_SUM)
    call cox_queue_length(5)
    call draw()
    call cox_waiting(.true.)
    call usleep(5000)
    call cox_waiting(.false.)
    if (owed /= 0) call cox_reply_to(owed, 'at last')
    owed = 0
    call cox_step()
  end do

  held = 0
  total = 0
  do id = 0, 3
    if (.not. allocated(objects(id)%weights)) cycle
    held = held + 1
    total = total + sum(objects(id)%weights)
  end do
  print '(f4.2, f5.2, 2(1x, i0), 1x, 4a)', x, tolerance, n, big, trim(modes(mode)), ' [', &
      trim(label), ']'
  print '(a, i0, a, i0, a, i0, 1x, f0.1, 1x, i0)', 'rank ', cox_rank(), ' of ', cox_rank_count(), &
      ': ', held, total, moves
  call cox_finish()
end program
