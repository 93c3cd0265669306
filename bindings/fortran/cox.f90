! cox - let a running program be watched and steered through Coxswain. cox.h has the contracts.
!
!     use cox
!     real(real64), target :: omega = 1
!     call cox_init()
!     call cox_param('omega', omega, 0.1d0, 1.9d0)
!     do while (.not. converged)
!       call cox_series('residual', relax(omega), COX_MAX)
!       call cox_step()
!     end do
!     call cox_finish()
!
! Trailing blanks are no part of a string. An optional `stat` gets 0, or -1 with cox_last_error()
! set. Ranks count from 0, as in MPI, and choices from 1.
module cox
  use, intrinsic :: iso_c_binding
  use cox_c
  use cox_context
  implicit none
  private

  public :: cox_init, cox_opt_out, cox_finish, cox_step, cox_step_count, cox_rank, cox_rank_count
  public :: cox_last_error, cox_param, cox_describe, cox_action, cox_ccs_handler, cox_read_only
  public :: cox_arg_double, cox_arg_int, cox_arg_logical, cox_arg_text, cox_arg_ints, cox_arg_region
  public :: cox_reply, cox_refuse, cox_reply_later, cox_reply_to
  public :: cox_series, cox_progress, cox_status, cox_watched, cox_field, cox_particles
  public :: cox_on_redraw, cox_publish, cox_waiting, cox_queue_length, cox_panel, cox_panel_file
  public :: cox_objects, cox_pack, cox_unpack, cox_object_add, cox_object_remove
  public :: cox_object_begin, cox_object_end, cox_object_cost, cox_balance_above
  public :: cox_action_fn, cox_handler_fn, cox_pack_fn, cox_unpack_fn, cox_moved_fn
  public :: cox_context_info, cox_task_info, cox_room, cox_message_info, cox_get_context
  public :: cox_get_task, cox_spawn, cox_wait, cox_wait_any, cox_wait_all, cox_task_stdout
  public :: cox_task_stderr, cox_cancel, cox_available, cox_allocate, cox_release
  public :: cox_send, cox_recv, cox_probe
  public :: cox_attr_set, cox_attr_get, cox_attr_wait, cox_attr_test, cox_attr_swap
  public :: COX_ANY, COX_TASK_HELD, COX_TASK_QUEUED, COX_TASK_STARTING, COX_TASK_RUNNING
  public :: COX_TASK_DONE, COX_TASK_FAILED, COX_TASK_CANCELLED, COX_TASK_TIMEOUT, COX_TASK_LOST
  public :: COX_ENOENT, COX_ESRCH, COX_ECHILD, COX_EAGAIN, COX_EDEADLK, COX_EMSGSIZE, COX_ENOTCONN
  public :: COX_ETIMEDOUT, COX_EDQUOT

  integer, parameter, public :: COX_SUM = 0, COX_MIN = 1, COX_MAX = 2, COX_MEAN = 3, COX_EACH = 4
  integer, parameter, public :: COX_MERGE_CONCAT = 0, COX_MERGE_SUM_INT = 1, &
      COX_MERGE_MIN_INT = 2, COX_MERGE_MAX_INT = 3, COX_MERGE_SUM_DOUBLE = 4, &
      COX_MERGE_MIN_DOUBLE = 5, COX_MERGE_MAX_DOUBLE = 6, COX_MERGE_AND = 7, COX_MERGE_OR = 8

  type, bind(c), public :: cox_rect
    real(c_double) :: x0, y0, x1, y1
  end type

  abstract interface
    subroutine cox_action_fn()
    end subroutine
    subroutine cox_handler_fn(bytes)
      import
      integer(c_int8_t), intent(in) :: bytes(:)
    end subroutine
    ! These two return true if they have succeeded.
    logical function cox_pack_fn(id)
      import
      integer(c_int64_t), intent(in) :: id
    end function
    logical function cox_unpack_fn(id, bytes)
      import
      integer(c_int64_t), intent(in) :: id, bytes
    end function
    subroutine cox_moved_fn(id, from, to)
      import
      integer(c_int64_t), intent(in) :: id
      integer, intent(in) :: from, to
    end subroutine
  end interface

  ! The variable needs the attribute TARGET, which also tells the compiler that cox_step may change
  ! it, and must last until cox_finish.
  interface cox_param
    module procedure param_double, param_float, param_int, param_int64, param_logical, &
        param_choice, param_text
  end interface
  interface cox_series
    module procedure series_double, series_float, series_int
  end interface
  ! values(i, j) lies at x(i), y(j). A section, such as one without the halo, will do.
  interface cox_field
    module procedure field_double, field_float
  end interface
  ! Each takes text, or bytes such as transfer(x, [0_int8]).
  interface cox_reply
    module procedure reply_text, reply_bytes
  end interface
  interface cox_reply_to
    module procedure reply_text_to, reply_bytes_to
  end interface
  interface cox_publish
    module procedure publish_text, publish_bytes
  end interface
  ! Each takes a scalar, or an array of any rank.
  interface cox_pack
    module procedure pack_double, pack_float, pack_complex, pack_int8, pack_int32, pack_int64
  end interface
  interface cox_unpack
    module procedure unpack_double, unpack_float, unpack_complex, unpack_int8, unpack_int32, &
        unpack_int64
  end interface

  type :: callback
    procedure(cox_action_fn), pointer, nopass :: action => null()
    procedure(cox_handler_fn), pointer, nopass :: handler => null()
    procedure(cox_pack_fn), pointer, nopass :: pack => null()
    procedure(cox_unpack_fn), pointer, nopass :: unpack => null()
    procedure(cox_moved_fn), pointer, nopass :: moved => null()
    type(callback), pointer :: next => null()
  end type

  ! A parameter that C holds in another form. The two are made equal whenever control passes.
  type :: mirror
    real(c_float), pointer :: float => null()
    logical, pointer :: flag => null()
    integer, pointer :: choice => null()
    character(kind=c_char), pointer :: text(:) => null()
    real(c_double) :: c_real
    logical(c_bool) :: c_flag
    integer(c_int) :: c_choice
    character(kind=c_char), pointer :: c_text(:) => null()
    type(mirror), pointer :: next => null()
  end type

  type(callback), pointer :: callbacks => null()
  type(mirror), pointer :: mirrors => null()

contains

  ! Between the two languages

  pure function bytes_of(text) result(bytes)
    character(*), intent(in) :: text
    integer(c_int8_t) :: bytes(len_trim(text))
    bytes = transfer(text, bytes, size(bytes))
  end function

  subroutine give(result, stat)
    integer(c_int), intent(in) :: result
    integer, intent(out), optional :: stat
    if (present(stat)) stat = result
  end subroutine

  function new_mirror() result(made)
    type(mirror), pointer :: made
    allocate (made)
    made%next => mirrors
    mirrors => made
  end function

  function new_callback() result(made)
    type(callback), pointer :: made
    allocate (made)
    made%next => callbacks
    callbacks => made
  end function

  subroutine show_c(each)
    type(mirror), intent(inout) :: each
    integer :: length
    if (associated(each%float)) each%c_real = each%float
    if (associated(each%flag)) each%c_flag = each%flag
    if (associated(each%choice)) each%c_choice = each%choice - 1
    if (.not. associated(each%text)) return
    do length = size(each%text), 1, -1
      if (each%text(length) /= ' ') exit
    end do
    each%c_text(:length) = each%text(:length)
    each%c_text(length + 1) = c_null_char
  end subroutine

  subroutine mirror_to_c()
    type(mirror), pointer :: each
    each => mirrors
    do while (associated(each))
      call show_c(each)
      each => each%next
    end do
  end subroutine

  subroutine mirror_from_c()
    type(mirror), pointer :: each
    integer :: length
    each => mirrors
    do while (associated(each))
      if (associated(each%float)) each%float = real(each%c_real, c_float)
      if (associated(each%flag)) each%flag = each%c_flag
      if (associated(each%choice)) each%choice = each%c_choice + 1
      if (associated(each%text)) then
        length = int(c_strlen(c_loc(each%c_text)))
        each%text(:length) = each%c_text(:length)
        each%text(length + 1:) = ' '
      end if
      each => each%next
    end do
  end subroutine

  ! Starting, stepping and finishing

  ! `joined` is whether the program can now be watched and steered.
  subroutine cox_init(joined)
    logical, intent(out), optional :: joined
    integer(c_int) :: result
    result = c_init()
    if (present(joined)) joined = result == 1
  end subroutine

  subroutine cox_opt_out()
    call c_opt_out()
  end subroutine

  subroutine cox_finish()
    type(mirror), pointer :: gone
    call c_finish()
    do while (associated(mirrors))
      gone => mirrors
      mirrors => gone%next
      if (associated(gone%c_text)) deallocate (gone%c_text)
      deallocate (gone)
    end do
  end subroutine

  subroutine cox_step(changes)
    integer, intent(out), optional :: changes
    integer(c_int) :: count
    call mirror_to_c()
    count = c_step()
    if (count > 0) call mirror_from_c()
    call give(count, changes)
  end subroutine

  integer(c_int64_t) function cox_step_count()
    cox_step_count = c_step_count()
  end function

  integer function cox_rank()
    cox_rank = c_rank()
  end function

  integer function cox_rank_count()
    cox_rank_count = c_rank_count()
  end function

  function cox_last_error() result(text)
    character(:), allocatable :: text
    text = from_c(c_last_error())
  end function

  ! Parameters

  subroutine param_double(name, value, min, max, stat)
    character(*), intent(in) :: name
    real(c_double), pointer, intent(in) :: value
    real(c_double), intent(in) :: min, max
    integer, intent(out), optional :: stat
    call give(c_param_double(to_c(name), c_loc(value), min, max), stat)
  end subroutine

  ! The double that a user would type for it: 0.1 in place of 0.100000001.
  real(c_double) function as_typed(number)
    real(c_float), intent(in) :: number
    character(20) :: text
    write (text, '(es15.6e3)') number
    read (text, *) as_typed
    if (abs(real(as_typed, c_float) - number) > 0) as_typed = number
  end function

  subroutine param_float(name, value, min, max, stat)
    character(*), intent(in) :: name
    real(c_float), pointer, intent(in) :: value
    real(c_float), intent(in) :: min, max
    integer, intent(out), optional :: stat
    type(mirror), pointer :: made
    made => new_mirror()
    made%float => value
    made%c_real = as_typed(value)
    call give(c_param_double(to_c(name), c_loc(made%c_real), as_typed(min), as_typed(max)), stat)
  end subroutine

  subroutine param_int(name, value, min, max, stat)
    character(*), intent(in) :: name
    integer(c_int), pointer, intent(in) :: value
    integer(c_int), intent(in) :: min, max
    integer, intent(out), optional :: stat
    call give(c_param_int(to_c(name), c_loc(value), min, max), stat)
  end subroutine

  subroutine param_int64(name, value, min, max, stat)
    character(*), intent(in) :: name
    integer(c_int64_t), pointer, intent(in) :: value
    integer(c_int64_t), intent(in) :: min, max
    integer, intent(out), optional :: stat
    call give(c_param_int64(to_c(name), c_loc(value), min, max), stat)
  end subroutine

  subroutine param_logical(name, value, stat)
    character(*), intent(in) :: name
    logical, pointer, intent(in) :: value
    integer, intent(out), optional :: stat
    type(mirror), pointer :: made
    made => new_mirror()
    made%flag => value
    call show_c(made)
    call give(c_param_bool(to_c(name), c_loc(made%c_flag)), stat)
  end subroutine

  ! `value` counts from 1 among `choices`, such as 'jacobi|sor'.
  subroutine param_choice(name, value, choices, stat)
    character(*), intent(in) :: name, choices
    integer, pointer, intent(in) :: value
    integer, intent(out), optional :: stat
    type(mirror), pointer :: made
    made => new_mirror()
    made%choice => value
    call show_c(made)
    call give(c_param_choice(to_c(name), c_loc(made%c_choice), to_c(choices)), stat)
  end subroutine

  subroutine param_text(name, value, stat)
    character(*), intent(in) :: name
    character(*, c_char), intent(inout), target :: value
    integer, intent(out), optional :: stat
    type(mirror), pointer :: made
    made => new_mirror()
    call c_f_pointer(c_loc(value), made%text, [len(value)])
    allocate (made%c_text(len(value) + 1))
    call show_c(made)
    call give(c_param_text(to_c(name), c_loc(made%c_text), len(value, c_size_t) + 1), stat)
  end subroutine

  subroutine cox_describe(name, help, stat)
    character(*), intent(in) :: name, help
    integer, intent(out), optional :: stat
    call give(c_describe(to_c(name), to_c(help)), stat)
  end subroutine

  ! Actions and handlers

  subroutine run_action(user) bind(c, name='')
    type(c_ptr), value :: user
    type(callback), pointer :: chosen
    call c_f_pointer(user, chosen)
    call mirror_from_c()
    call chosen%action()
    call mirror_to_c()
  end subroutine

  subroutine run_handler(user, data, size) bind(c, name='')
    type(c_ptr), value :: user, data
    integer(c_size_t), value :: size
    type(callback), pointer :: chosen
    integer(c_int8_t), pointer :: bytes(:)
    call c_f_pointer(user, chosen)
    call c_f_pointer(data, bytes, [size])
    call mirror_from_c()
    call chosen%handler(bytes)
    call mirror_to_c()
  end subroutine

  subroutine cox_action(name, arguments, run, stat)
    character(*), intent(in) :: name, arguments
    procedure(cox_action_fn) :: run
    integer, intent(out), optional :: stat
    type(callback), pointer :: made
    made => new_callback()
    made%action => run
    call give(c_action(to_c(name), to_c(arguments), c_funloc(run_action), c_loc(made)), stat)
  end subroutine

  subroutine cox_ccs_handler(name, run, merge, stat)
    character(*), intent(in) :: name
    procedure(cox_handler_fn) :: run
    integer, intent(in) :: merge
    integer, intent(out), optional :: stat
    type(callback), pointer :: made
    made => new_callback()
    made%handler => run
    call give(c_ccs_handler(to_c(name), c_funloc(run_handler), c_loc(made), int(merge, c_int)), &
        stat)
  end subroutine

  subroutine cox_read_only(name, stat)
    character(*), intent(in) :: name
    integer, intent(out), optional :: stat
    call give(c_read_only(to_c(name)), stat)
  end subroutine

  real(c_double) function cox_arg_double(name)
    character(*), intent(in) :: name
    cox_arg_double = c_arg_double(to_c(name))
  end function

  integer(c_int64_t) function cox_arg_int(name)
    character(*), intent(in) :: name
    cox_arg_int = c_arg_int(to_c(name))
  end function

  logical function cox_arg_logical(name)
    character(*), intent(in) :: name
    cox_arg_logical = c_arg_int(to_c(name)) /= 0
  end function

  function cox_arg_text(name) result(text)
    character(*), intent(in) :: name
    character(:), allocatable :: text
    text = from_c(c_arg_text(to_c(name)))
  end function

  function cox_arg_ints(name) result(items)
    character(*), intent(in) :: name
    integer(c_int64_t), allocatable :: items(:)
    integer(c_int64_t), pointer :: lent(:)
    type(c_ptr) :: address
    integer(c_size_t) :: count
    count = c_arg_ints(to_c(name), address)
    allocate (items(count))
    if (count == 0) return
    call c_f_pointer(address, lent, [count])
    items(:) = lent
  end function

  function cox_arg_region(name) result(items)
    character(*), intent(in) :: name
    type(cox_rect), allocatable :: items(:)
    type(cox_rect), pointer :: lent(:)
    type(c_ptr) :: address
    integer(c_size_t) :: count
    count = c_arg_region(to_c(name), address)
    allocate (items(count))
    if (count == 0) return
    call c_f_pointer(address, lent, [count])
    items(:) = lent
  end function

  subroutine reply_text(text, stat)
    character(*), intent(in) :: text
    integer, intent(out), optional :: stat
    call give(c_reply(to_c(text)), stat)
  end subroutine

  subroutine reply_bytes(bytes, stat)
    integer(c_int8_t), intent(in), contiguous, target :: bytes(:)
    integer, intent(out), optional :: stat
    call give(c_reply_data(address_of(bytes), size(bytes, kind=c_size_t)), stat)
  end subroutine

  subroutine cox_refuse(why, stat)
    character(*), intent(in) :: why
    integer, intent(out), optional :: stat
    call give(c_refuse(to_c(why)), stat)
  end subroutine

  subroutine cox_reply_later(token)
    integer(c_int64_t), intent(out) :: token
    token = c_reply_later()
  end subroutine

  subroutine reply_text_to(token, text, stat)
    integer(c_int64_t), intent(in) :: token
    character(*), intent(in) :: text
    integer, intent(out), optional :: stat
    call reply_bytes_to(token, bytes_of(text), stat)
  end subroutine

  subroutine reply_bytes_to(token, bytes, stat)
    integer(c_int64_t), intent(in) :: token
    integer(c_int8_t), intent(in), contiguous, target :: bytes(:)
    integer, intent(out), optional :: stat
    call give(c_reply_to(token, address_of(bytes), size(bytes, kind=c_size_t)), stat)
  end subroutine

  ! Publishing

  subroutine series_double(name, value, reduction)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: value
    integer, intent(in) :: reduction
    call c_series(to_c(name), value, int(reduction, c_int))
  end subroutine

  subroutine series_float(name, value, reduction)
    character(*), intent(in) :: name
    real(c_float), intent(in) :: value
    integer, intent(in) :: reduction
    call series_double(name, real(value, c_double), reduction)
  end subroutine

  subroutine series_int(name, value, reduction)
    character(*), intent(in) :: name
    integer, intent(in) :: value, reduction
    call series_double(name, real(value, c_double), reduction)
  end subroutine

  subroutine cox_progress(done)
    real(c_double), intent(in) :: done
    call c_progress(done)
  end subroutine

  subroutine cox_status(text)
    character(*), intent(in) :: text
    call c_status(to_c(text))
  end subroutine

  logical function cox_watched(name)
    character(*), intent(in) :: name
    cox_watched = c_watched(to_c(name))
  end function

  ! A section is copied, but only in a step in which somebody watches.
  subroutine field_double(name, values, x0, y0, x1, y1)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: values(:, :), x0, y0, x1, y1
    if (cox_watched(name)) call send(values, int(shape(values), c_int))
  contains
    subroutine send(packed, extent)
      real(c_double), intent(in), target :: packed(*)
      integer(c_int), intent(in) :: extent(2)
      if (all(extent > 0)) &
          call c_field(to_c(name), c_loc(packed), extent(1), extent(2), 0_c_int, x0, y0, x1, y1)
    end subroutine
  end subroutine

  subroutine field_float(name, values, x0, y0, x1, y1)
    character(*), intent(in) :: name
    real(c_float), intent(in) :: values(:, :)
    real(c_double), intent(in) :: x0, y0, x1, y1
    if (cox_watched(name)) call send(values, int(shape(values), c_int))
  contains
    subroutine send(packed, extent)
      real(c_float), intent(in), target :: packed(*)
      integer(c_int), intent(in) :: extent(2)
      if (all(extent > 0)) call c_field_float(to_c(name), c_loc(packed), extent(1), extent(2), &
          0_c_int, x0, y0, x1, y1)
    end subroutine
  end subroutine

  ! As many as the shortest column has. Sections, such as r(1, :), will do.
  subroutine cox_particles(name, x, y, values, ids)
    character(*), intent(in) :: name
    real(c_double), intent(in) :: x(:), y(:)
    real(c_double), intent(in), optional :: values(:)
    integer(c_int64_t), intent(in), optional :: ids(:)
    real(c_double), allocatable, target :: columns(:, :)
    integer(c_int64_t), allocatable, target :: numbers(:)
    type(c_ptr) :: values_at, ids_at
    integer(c_size_t) :: count
    if (.not. cox_watched(name)) return
    count = min(size(x, kind=c_size_t), size(y, kind=c_size_t))
    if (present(values)) count = min(count, size(values, kind=c_size_t))
    if (present(ids)) count = min(count, size(ids, kind=c_size_t))
    if (count == 0) return
    allocate (columns(count, 3))
    columns(:, 1) = x(:count)
    columns(:, 2) = y(:count)
    values_at = c_null_ptr
    ids_at = c_null_ptr
    if (present(values)) then
      columns(:, 3) = values(:count)
      values_at = c_loc(columns(1, 3))
    end if
    if (present(ids)) then
      allocate (numbers, source=ids)
      ids_at = c_loc(numbers)
    end if
    call c_particles(to_c(name), count, ids_at, c_loc(columns(1, 1)), c_loc(columns(1, 2)), &
        values_at, 0_c_size_t)
  end subroutine

  subroutine cox_on_redraw(draw)
    procedure(cox_action_fn) :: draw
    type(callback), pointer :: made
    made => new_callback()
    made%action => draw
    call c_on_redraw(c_funloc(run_action), c_loc(made))
  end subroutine

  ! With `gathered`, it is joined with the same call of every other rank. `stat` is 1 if it was
  ! dropped.
  subroutine publish_bytes(tag, bytes, gathered, stat)
    character(*), intent(in) :: tag
    integer(c_int8_t), intent(in), contiguous, target :: bytes(:)
    logical, intent(in), optional :: gathered
    integer, intent(out), optional :: stat
    logical :: together
    together = .false.
    if (present(gathered)) together = gathered
    if (together) then
      call give(c_publish_gathered(to_c(tag), address_of(bytes), size(bytes, kind=c_size_t)), stat)
    else
      call give(c_publish(to_c(tag), address_of(bytes), size(bytes, kind=c_size_t)), stat)
    end if
  end subroutine

  subroutine publish_text(tag, text, gathered, stat)
    character(*), intent(in) :: tag, text
    logical, intent(in), optional :: gathered
    integer, intent(out), optional :: stat
    call publish_bytes(tag, bytes_of(text), gathered, stat)
  end subroutine

  subroutine cox_waiting(waiting)
    logical, intent(in) :: waiting
    call c_waiting(logical(waiting, c_bool))
  end subroutine

  subroutine cox_queue_length(length)
    integer, intent(in) :: length
    call c_queue_length(int(length, c_int64_t))
  end subroutine

  subroutine cox_panel(source, stat)
    character(*), intent(in) :: source
    integer, intent(out), optional :: stat
    call give(c_panel(to_c(source)), stat)
  end subroutine

  subroutine cox_panel_file(path, stat)
    character(*), intent(in) :: path
    integer, intent(out), optional :: stat
    call give(c_panel_file(to_c(path)), stat)
  end subroutine

  ! Objects that can move

  integer(c_int) function run_pack(user, id) bind(c, name='')
    type(c_ptr), value :: user
    integer(c_int64_t), value :: id
    type(callback), pointer :: chosen
    call c_f_pointer(user, chosen)
    run_pack = merge(0, -1, chosen%pack(id))
  end function

  integer(c_int) function run_unpack(user, id, size) bind(c, name='')
    type(c_ptr), value :: user
    integer(c_int64_t), value :: id
    integer(c_size_t), value :: size
    type(callback), pointer :: chosen
    call c_f_pointer(user, chosen)
    run_unpack = merge(0, -1, chosen%unpack(id, int(size, c_int64_t)))
  end function

  subroutine run_moved(user, id, from, to) bind(c, name='')
    type(c_ptr), value :: user
    integer(c_int64_t), value :: id
    integer(c_int), value :: from, to
    type(callback), pointer :: chosen
    call c_f_pointer(user, chosen)
    call chosen%moved(id, int(from), int(to))
  end subroutine

  subroutine cox_objects(pack, unpack, moved, stat)
    procedure(cox_pack_fn) :: pack
    procedure(cox_unpack_fn) :: unpack
    procedure(cox_moved_fn) :: moved
    integer, intent(out), optional :: stat
    type(callback), pointer :: made
    made => new_callback()
    made%pack => pack
    made%unpack => unpack
    made%moved => moved
    call give(c_objects(c_funloc(run_pack), c_funloc(run_unpack), c_funloc(run_moved), &
        c_loc(made)), stat)
  end subroutine

  subroutine cox_object_add(id, stat)
    integer(c_int64_t), intent(in) :: id
    integer, intent(out), optional :: stat
    call give(c_object_add(id), stat)
  end subroutine

  subroutine cox_object_remove(id, stat)
    integer(c_int64_t), intent(in) :: id
    integer, intent(out), optional :: stat
    call give(c_object_remove(id), stat)
  end subroutine

  subroutine cox_object_begin(id)
    integer(c_int64_t), intent(in) :: id
    call c_object_begin(id)
  end subroutine

  subroutine cox_object_end()
    call c_object_end()
  end subroutine

  subroutine cox_object_cost(id, seconds)
    integer(c_int64_t), intent(in) :: id
    real(c_double), intent(in) :: seconds
    call c_object_cost(id, seconds)
  end subroutine

  subroutine cox_balance_above(threshold, stat)
    real(c_double), intent(in) :: threshold
    integer, intent(out), optional :: stat
    call give(c_balance_above(threshold), stat)
  end subroutine

  subroutine pack_double(data, stat)
    real(c_double), intent(in), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_pack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), stat)
  end subroutine

  subroutine pack_float(data, stat)
    real(c_float), intent(in), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_pack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), stat)
  end subroutine

  subroutine pack_complex(data, stat)
    complex(c_double), intent(in), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_pack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), stat)
  end subroutine

  subroutine pack_int8(data, stat)
    integer(c_int8_t), intent(in), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_pack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), stat)
  end subroutine

  subroutine pack_int32(data, stat)
    integer(c_int32_t), intent(in), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_pack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), stat)
  end subroutine

  subroutine pack_int64(data, stat)
    integer(c_int64_t), intent(in), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_pack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), stat)
  end subroutine

  subroutine unpack_double(data, stat)
    real(c_double), intent(inout), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_unpack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), &
        stat)
  end subroutine

  subroutine unpack_float(data, stat)
    real(c_float), intent(inout), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_unpack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), &
        stat)
  end subroutine

  subroutine unpack_complex(data, stat)
    complex(c_double), intent(inout), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_unpack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), &
        stat)
  end subroutine

  subroutine unpack_int8(data, stat)
    integer(c_int8_t), intent(inout), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_unpack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), &
        stat)
  end subroutine

  subroutine unpack_int32(data, stat)
    integer(c_int32_t), intent(inout), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_unpack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), &
        stat)
  end subroutine

  subroutine unpack_int64(data, stat)
    integer(c_int64_t), intent(inout), contiguous, target :: data(..)
    integer, intent(out), optional :: stat
    call give(c_unpack(address_of(data), size(data, kind=c_size_t) * (storage_size(data) / 8)), &
        stat)
  end subroutine
end module cox
