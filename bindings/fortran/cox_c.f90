! cox.h exactly as C has it, and the way there and back. Programs use the module `cox`.
module cox_c
  use, intrinsic :: iso_c_binding
  implicit none

  interface
    integer(c_int) function c_init() bind(c, name='cox_init')
      import
    end function
    subroutine c_opt_out() bind(c, name='cox_opt_out')
    end subroutine
    subroutine c_finish() bind(c, name='cox_finish')
    end subroutine
    integer(c_int) function c_step() bind(c, name='cox_step')
      import
    end function
    integer(c_int64_t) function c_step_count() bind(c, name='cox_step_count')
      import
    end function
    integer(c_int) function c_rank() bind(c, name='cox_rank')
      import
    end function
    integer(c_int) function c_rank_count() bind(c, name='cox_rank_count')
      import
    end function
    type(c_ptr) function c_last_error() bind(c, name='cox_last_error')
      import
    end function
    integer(c_int) function c_param_double(name, value, min, max) bind(c, name='cox_param_double')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: value
      real(c_double), value :: min, max
    end function
    integer(c_int) function c_param_int(name, value, min, max) bind(c, name='cox_param_int')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: value
      integer(c_int), value :: min, max
    end function
    integer(c_int) function c_param_int64(name, value, min, max) bind(c, name='cox_param_int64')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: value
      integer(c_int64_t), value :: min, max
    end function
    integer(c_int) function c_param_bool(name, value) bind(c, name='cox_param_bool')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: value
    end function
    integer(c_int) function c_param_choice(name, index, choices) bind(c, name='cox_param_choice')
      import
      character(kind=c_char), intent(in) :: name(*), choices(*)
      type(c_ptr), value :: index
    end function
    integer(c_int) function c_param_text(name, value, capacity) bind(c, name='cox_param_text')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: value
      integer(c_size_t), value :: capacity
    end function
    integer(c_int) function c_describe(name, help) bind(c, name='cox_describe')
      import
      character(kind=c_char), intent(in) :: name(*), help(*)
    end function
    integer(c_int) function c_action(name, arguments, run, user) bind(c, name='cox_action')
      import
      character(kind=c_char), intent(in) :: name(*), arguments(*)
      type(c_funptr), value :: run
      type(c_ptr), value :: user
    end function
    real(c_double) function c_arg_double(name) bind(c, name='cox_arg_double')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int64_t) function c_arg_int(name) bind(c, name='cox_arg_int')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    type(c_ptr) function c_arg_text(name) bind(c, name='cox_arg_text')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_size_t) function c_arg_ints(name, items) bind(c, name='cox_arg_ints')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(out) :: items
    end function
    integer(c_size_t) function c_arg_region(name, items) bind(c, name='cox_arg_region')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), intent(out) :: items
    end function
    integer(c_int) function c_reply(text) bind(c, name='cox_reply')
      import
      character(kind=c_char), intent(in) :: text(*)
    end function
    integer(c_int) function c_reply_data(data, size) bind(c, name='cox_reply_data')
      import
      type(c_ptr), value :: data
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_refuse(why) bind(c, name='cox_refuse')
      import
      character(kind=c_char), intent(in) :: why(*)
    end function
    integer(c_int64_t) function c_reply_later() bind(c, name='cox_reply_later')
      import
    end function
    integer(c_int) function c_reply_to(token, data, size) bind(c, name='cox_reply_to')
      import
      integer(c_int64_t), value :: token
      type(c_ptr), value :: data
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_ccs_handler(name, run, user, merge) bind(c, name='cox_ccs_handler')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_funptr), value :: run
      type(c_ptr), value :: user
      integer(c_int), value :: merge
    end function
    integer(c_int) function c_read_only(name) bind(c, name='cox_read_only')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    subroutine c_series(name, value, reduction) bind(c, name='cox_series')
      import
      character(kind=c_char), intent(in) :: name(*)
      real(c_double), value :: value
      integer(c_int), value :: reduction
    end subroutine
    subroutine c_progress(done) bind(c, name='cox_progress')
      import
      real(c_double), value :: done
    end subroutine
    subroutine c_status(text) bind(c, name='cox_status')
      import
      character(kind=c_char), intent(in) :: text(*)
    end subroutine
    logical(c_bool) function c_watched(name) bind(c, name='cox_watched')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    subroutine c_field(name, values, nx, ny, stride, x0, y0, x1, y1) bind(c, name='cox_field')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: values
      integer(c_int), value :: nx, ny, stride
      real(c_double), value :: x0, y0, x1, y1
    end subroutine
    subroutine c_field_float(name, values, nx, ny, stride, x0, y0, x1, y1) &
        bind(c, name='cox_field_float')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: values
      integer(c_int), value :: nx, ny, stride
      real(c_double), value :: x0, y0, x1, y1
    end subroutine
    subroutine c_particles(name, count, ids, x, y, values, stride_bytes) &
        bind(c, name='cox_particles')
      import
      character(kind=c_char), intent(in) :: name(*)
      integer(c_size_t), value :: count, stride_bytes
      type(c_ptr), value :: ids, x, y, values
    end subroutine
    subroutine c_on_redraw(draw, user) bind(c, name='cox_on_redraw')
      import
      type(c_funptr), value :: draw
      type(c_ptr), value :: user
    end subroutine
    integer(c_int) function c_publish(tag, data, size) bind(c, name='cox_publish')
      import
      character(kind=c_char), intent(in) :: tag(*)
      type(c_ptr), value :: data
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_publish_gathered(tag, data, size) &
        bind(c, name='cox_publish_gathered')
      import
      character(kind=c_char), intent(in) :: tag(*)
      type(c_ptr), value :: data
      integer(c_size_t), value :: size
    end function
    subroutine c_waiting(waiting) bind(c, name='cox_waiting')
      import
      logical(c_bool), value :: waiting
    end subroutine
    subroutine c_queue_length(length) bind(c, name='cox_queue_length')
      import
      integer(c_int64_t), value :: length
    end subroutine
    integer(c_int) function c_panel(source) bind(c, name='cox_panel')
      import
      character(kind=c_char), intent(in) :: source(*)
    end function
    integer(c_int) function c_panel_file(path) bind(c, name='cox_panel_file')
      import
      character(kind=c_char), intent(in) :: path(*)
    end function
    integer(c_int) function c_objects(pack, unpack, moved, user) bind(c, name='cox_objects')
      import
      type(c_funptr), value :: pack, unpack, moved
      type(c_ptr), value :: user
    end function
    integer(c_int) function c_pack(data, size) bind(c, name='cox_pack')
      import
      type(c_ptr), value :: data
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_unpack(data, size) bind(c, name='cox_unpack')
      import
      type(c_ptr), value :: data
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_object_add(id) bind(c, name='cox_object_add')
      import
      integer(c_int64_t), value :: id
    end function
    integer(c_int) function c_object_remove(id) bind(c, name='cox_object_remove')
      import
      integer(c_int64_t), value :: id
    end function
    subroutine c_object_begin(id) bind(c, name='cox_object_begin')
      import
      integer(c_int64_t), value :: id
    end subroutine
    subroutine c_object_end() bind(c, name='cox_object_end')
    end subroutine
    subroutine c_object_cost(id, seconds) bind(c, name='cox_object_cost')
      import
      integer(c_int64_t), value :: id
      real(c_double), value :: seconds
    end subroutine
    integer(c_int) function c_balance_above(threshold) bind(c, name='cox_balance_above')
      import
      real(c_double), value :: threshold
    end function
    integer(c_int) function c_get_context(info) bind(c, name='cox_get_context')
      import
      type(c_ptr), value :: info
    end function
    integer(c_int) function c_get_task(task, info) bind(c, name='cox_get_task')
      import
      integer(c_int), value :: task
      type(c_ptr), value :: info
    end function
    integer(c_int) function c_spawn(options, argv) bind(c, name='cox_spawn')
      import
      character(kind=c_char), intent(in) :: options(*)
      type(c_ptr), value :: argv
    end function
    integer(c_int) function c_spawn_on(allocation, options, argv) bind(c, name='cox_spawn_on')
      import
      integer(c_int), value :: allocation
      character(kind=c_char), intent(in) :: options(*)
      type(c_ptr), value :: argv
    end function
    integer(c_int) function c_wait(task, timeout, info) bind(c, name='cox_wait')
      import
      integer(c_int), value :: task
      real(c_double), value :: timeout
      type(c_ptr), value :: info
    end function
    integer(c_int) function c_wait_any(tasks, count, timeout, info) bind(c, name='cox_wait_any')
      import
      type(c_ptr), value :: tasks, info
      integer(c_size_t), value :: count
      real(c_double), value :: timeout
    end function
    integer(c_int) function c_wait_all(tasks, count, timeout) bind(c, name='cox_wait_all')
      import
      type(c_ptr), value :: tasks
      integer(c_size_t), value :: count
      real(c_double), value :: timeout
    end function
    type(c_ptr) function c_task_stdout(task, size) bind(c, name='cox_task_stdout')
      import
      integer(c_int), value :: task
      type(c_ptr), value :: size
    end function
    type(c_ptr) function c_task_stderr(task, size) bind(c, name='cox_task_stderr')
      import
      integer(c_int), value :: task
      type(c_ptr), value :: size
    end function
    integer(c_int) function c_cancel(task) bind(c, name='cox_cancel')
      import
      integer(c_int), value :: task
    end function
    integer(c_int) function c_available(options, room) bind(c, name='cox_available')
      import
      character(kind=c_char), intent(in) :: options(*)
      type(c_ptr), value :: room
    end function
    integer(c_int) function c_allocate(options, timeout) bind(c, name='cox_allocate')
      import
      character(kind=c_char), intent(in) :: options(*)
      real(c_double), value :: timeout
    end function
    integer(c_int) function c_release(allocation) bind(c, name='cox_release')
      import
      integer(c_int), value :: allocation
    end function
    integer(c_int) function c_send(to, tag, data, size) bind(c, name='cox_send')
      import
      integer(c_int), value :: to, tag
      type(c_ptr), value :: data
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_recv(from, tag, data, capacity, timeout, info) &
        bind(c, name='cox_recv')
      import
      integer(c_int), value :: from, tag
      type(c_ptr), value :: data, info
      integer(c_size_t), value :: capacity
      real(c_double), value :: timeout
    end function
    integer(c_int) function c_probe(from, tag, timeout, info) bind(c, name='cox_probe')
      import
      integer(c_int), value :: from, tag
      real(c_double), value :: timeout
      type(c_ptr), value :: info
    end function
    integer(c_int) function c_attr_set(name, data, size) bind(c, name='cox_attr_set')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: data
      integer(c_size_t), value :: size
    end function
    integer(c_int) function c_attr_get(name, data, capacity) bind(c, name='cox_attr_get')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: data
      integer(c_size_t), value :: capacity
    end function
    integer(c_int) function c_attr_wait(name, data, capacity, timeout) bind(c, name='cox_attr_wait')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: data
      integer(c_size_t), value :: capacity
      real(c_double), value :: timeout
    end function
    integer(c_int) function c_attr_test(name) bind(c, name='cox_attr_test')
      import
      character(kind=c_char), intent(in) :: name(*)
    end function
    integer(c_int) function c_attr_swap(name, expected, expected_size, data, size) &
        bind(c, name='cox_attr_swap')
      import
      character(kind=c_char), intent(in) :: name(*)
      type(c_ptr), value :: expected, data
      integer(c_size_t), value :: expected_size, size
    end function
    integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
    subroutine c_free(address) bind(c, name='free')
      import
      type(c_ptr), value :: address
    end subroutine
    type(c_ptr) function c_errno_location() bind(c, name='__errno_location')
      import
    end function
  end interface

contains

  pure function to_c(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, c_char) :: to_c
    to_c = text
    to_c(len(to_c):) = c_null_char
  end function

  function from_c(address) result(text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: i
    call c_f_pointer(address, letters, [c_strlen(address)])
    allocate (character(size(letters)) :: text)
    do i = 1, size(letters)
      text(i:i) = letters(i)
    end do
  end function

  type(c_ptr) function address_of(data)
    type(*), intent(in), target :: data(..)
    address_of = c_null_ptr
    if (size(data, kind=c_size_t) > 0) address_of = c_loc(data)
  end function
end module cox_c
