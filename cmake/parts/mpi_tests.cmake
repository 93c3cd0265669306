# The programs that tests/test_mpi.py and tests/test_tracing.py run, built for each MPI that the host has.
find_package(PkgConfig REQUIRED)
pkg_check_modules(ACTOR_mpich IMPORTED_TARGET mpich)
pkg_check_modules(ACTOR_openmpi IMPORTED_TARGET ompi-c)

foreach(mpi mpich openmpi)
  if(ACTOR_${mpi}_FOUND)
    foreach(program actor spawner traced)
      add_executable(mpi-${program}-${mpi} tests/programs/mpi_${program}.c)
      target_link_libraries(mpi-${program}-${mpi} PRIVATE PkgConfig::ACTOR_${mpi} pthread)
      set_target_properties(mpi-${program}-${mpi} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
    endforeach()
  endif()
endforeach()
