# libcox goes into strangers' programs, so it is never sanitized, and shows only what cox.h declares.
file(GLOB libcox_sources CONFIGURE_DEPENDS src/libcox/*.c)
add_library(libcox_objects OBJECT ${libcox_sources})
set_target_properties(libcox_objects PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_options(libcox_objects PRIVATE -O2 -fvisibility=hidden)
target_include_directories(libcox_objects PUBLIC include)

add_library(libcox SHARED $<TARGET_OBJECTS:libcox_objects>)
target_include_directories(libcox PUBLIC include)
target_link_options(libcox PRIVATE LINKER:--no-undefined)
set_target_properties(libcox PROPERTIES OUTPUT_NAME cox SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY lib)

# The copy that keepers lend to programs.
add_custom_command(
  OUTPUT "${PROJECT_BINARY_DIR}/libcox-lent.so"
  COMMAND "${CMAKE_STRIP}" -o libcox-lent.so $<TARGET_FILE:libcox>
  DEPENDS libcox
  VERBATIM)
cox_embed(libcox.so.1 "${PROJECT_BINARY_DIR}/libcox-lent.so")

# One object whose hidden names are local, so that they clash with none of the program's.
add_custom_command(
  OUTPUT "${PROJECT_BINARY_DIR}/libcox.o"
  COMMAND "${CMAKE_LINKER}" -r -o libcox.o $<TARGET_OBJECTS:libcox_objects>
  COMMAND "${CMAKE_OBJCOPY}" --localize-hidden libcox.o
  DEPENDS libcox_objects $<TARGET_OBJECTS:libcox_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(libcox_static STATIC "${PROJECT_BINARY_DIR}/libcox.o")
target_include_directories(libcox_static PUBLIC include)
set_target_properties(libcox_static PROPERTIES OUTPUT_NAME cox LINKER_LANGUAGE C
                                               ARCHIVE_OUTPUT_DIRECTORY lib)

# Programs that the tests steer.
file(GLOB steered_sources CONFIGURE_DEPENDS tests/programs/steered_*.c)
foreach(source IN LISTS steered_sources)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE libcox_static m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endforeach()
