! Two ranks exchange a message through each of Fortran's three bindings.
subroutine with_header(other)
  implicit none
  include 'mpif.h'
  integer :: other, out(1), in(1), request, error
  out = 0
  call MPI_Irecv(in, 1, MPI_INTEGER, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, request, error)
  call MPI_Send(out, 1, MPI_INTEGER, other, 1, MPI_COMM_WORLD, error)
  call MPI_Wait(request, MPI_STATUS_IGNORE, error)
end subroutine

subroutine with_module(other)
  use mpi
  implicit none
  integer :: other, out(2), in(2), requests(2), comm, error
  out = 0
  call MPI_Comm_dup(MPI_COMM_WORLD, comm, error)
  call MPI_Irecv(in, 2, MPI_INTEGER, other, MPI_ANY_TAG, comm, requests(1), error)
  call MPI_Isend(out, 2, MPI_INTEGER, other, 2, comm, requests(2), error)
  call MPI_Waitall(2, requests, MPI_STATUSES_IGNORE, error)
end subroutine

program traced
  use mpi_f08
  implicit none
  integer :: rank, out(3), in(3)
  type(MPI_Request) :: request
  out = 0
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call with_header(1 - rank)
  call with_module(1 - rank)
  call MPI_Irecv(in, 3, MPI_INTEGER, MPI_ANY_SOURCE, 3, MPI_COMM_WORLD, request)
  call MPI_Send(out, 3, MPI_INTEGER, 1 - rank, 3, MPI_COMM_WORLD)
  call MPI_Wait(request, MPI_STATUS_IGNORE)
  call MPI_Allreduce(MPI_IN_PLACE, rank, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  call MPI_Finalize()
  if (rank /= 1) error stop 'the sum is wrong'
end program
