# Programs that pass messages: the benchmark's, and the tests' own.
add_executable(pingpong bench/pingpong.c)
add_executable(talker tests/programs/talker.c)
foreach(program pingpong talker)
  target_compile_definitions(${program} PRIVATE _GNU_SOURCE)
  target_link_libraries(${program} PRIVATE libcox_static)
  set_target_properties(${program} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endforeach()
