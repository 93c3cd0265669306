# The program that writes an OTF2 archive for tests/test_trace_formats.py.
find_library(OTF2_LIBRARY NAMES open-trace-format2 otf2)
find_path(OTF2_INCLUDES otf2/otf2.h)

if(OTF2_LIBRARY AND OTF2_INCLUDES)
  add_executable(write-otf2 tests/programs/write_otf2.c)
  target_include_directories(write-otf2 SYSTEM PRIVATE "${OTF2_INCLUDES}")
  target_link_libraries(write-otf2 PRIVATE "${OTF2_LIBRARY}")
  set_target_properties(write-otf2 PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endif()
