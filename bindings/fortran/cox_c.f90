! cox.h exactly as C has it. Programs use the module `cox`, which wraps these.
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
    integer(c_size_t) function c_strlen(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function
  end interface
end module cox_c
