# The program that tests/test_mpi.py runs, built for each MPI that the host has.
find_package(PkgConfig REQUIRED)
pkg_check_modules(ACTOR_mpich IMPORTED_TARGET mpich)
pkg_check_modules(ACTOR_openmpi IMPORTED_TARGET ompi-c)

foreach(mpi mpich openmpi)
  if(ACTOR_${mpi}_FOUND)
    add_executable(mpi-actor-${mpi} tests/programs/mpi_actor.c)
    target_link_libraries(mpi-actor-${mpi} PRIVATE PkgConfig::ACTOR_${mpi})
    set_target_properties(mpi-actor-${mpi} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
  endif()
endforeach()
