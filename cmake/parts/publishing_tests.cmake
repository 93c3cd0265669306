# What tests/test_publishing.py runs beside steered_publisher: one with each MPI and each libcox.
add_executable(mpi-uneven-openmpi tests/programs/mpi_uneven.c)
target_link_libraries(mpi-uneven-openmpi PRIVATE libcox_static PkgConfig::OPEN_MPI)
set_target_properties(mpi-uneven-openmpi PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
if(ACTOR_mpich_FOUND)
  add_executable(mpi-uneven-mpich tests/programs/mpi_uneven.c)
  target_link_libraries(mpi-uneven-mpich PRIVATE libcox PkgConfig::ACTOR_mpich)
  set_target_properties(mpi-uneven-mpich PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endif()
