# What tests/test_steering*.py run beside the programs of libcox.cmake.
add_executable(mpi-pipeline tests/programs/mpi_pipeline.c)
target_link_libraries(mpi-pipeline PRIVATE libcox_static PkgConfig::OPEN_MPI)

# The gate's unit test again, with its threads let loose under ThreadSanitizer.
add_executable(gate-race EXCLUDE_FROM_ALL tests/unit/test_gate.c)
target_compile_definitions(gate-race PRIVATE FREE_RUNNING)
target_compile_options(gate-race PRIVATE -O1 -fsanitize=thread)
target_link_options(gate-race PRIVATE -fsanitize=thread)
target_link_libraries(gate-race PRIVATE cmocka pthread)
set_target_properties(mpi-pipeline gate-race PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
