# Programs that spawn tasks: the example, and the tests' own.
add_executable(quad examples/quad.c)
target_compile_options(quad PRIVATE -O2)
target_link_libraries(quad PRIVATE libcox_static m)
set_target_properties(quad PROPERTIES RUNTIME_OUTPUT_DIRECTORY examples)

add_executable(grower tests/programs/grower.c)
target_link_libraries(grower PRIVATE libcox_static pthread)
set_target_properties(grower PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
