# The program that tests/test_day_two.py runs.
find_package(PkgConfig REQUIRED)
pkg_check_modules(SOLVER_MPI IMPORTED_TARGET mpich)

if(SOLVER_MPI_FOUND)
  add_executable(mpi-solver tests/programs/mpi_solver.c)
  target_link_libraries(mpi-solver PRIVATE PkgConfig::SOLVER_MPI)
  set_target_properties(mpi-solver PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endif()
