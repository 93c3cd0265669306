# What programs are built against. The build's include/ and lib/ are laid out as an installation's,
# so either will do, and scripts/install.sh only copies them.
set(bindings "${PROJECT_SOURCE_DIR}/bindings")
foreach(header cox.h cox_ccs.h cox-panel.d.ts)
  configure_file(include/${header} include/${header} COPYONLY)
endforeach()

add_library(libcox_ccs STATIC src/cli/ccs/client.c)
target_compile_options(libcox_ccs PRIVATE -O2)
set_target_properties(libcox_ccs PROPERTIES OUTPUT_NAME cox_ccs ARCHIVE_OUTPUT_DIRECTORY lib
                                            POSITION_INDEPENDENT_CODE ON)

# Fortran: one source file for any compiler, and a module for gfortran if that is here.
set(fortran_sources "${bindings}/fortran/cox_c.f90" "${bindings}/fortran/cox_context.f90"
                    "${bindings}/fortran/cox.f90")
add_custom_command(
  OUTPUT "${PROJECT_BINARY_DIR}/include/cox.f90"
  COMMAND "${CMAKE_COMMAND}" -E cat ${fortran_sources} > include/cox.f90
  DEPENDS ${fortran_sources})
set(sdk_files "${PROJECT_BINARY_DIR}/include/cox.f90")

find_program(GFORTRAN gfortran)
if(GFORTRAN)
  set(fortran_cflags " -I\${libdir}/coxswain/gfortran")
  set(fortran_libs " -lcox_fortran")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/lib/coxswain/gfortran")
  add_custom_command(
    OUTPUT "${PROJECT_BINARY_DIR}/lib/libcox_fortran.a"
    COMMAND "${GFORTRAN}" -std=f2018 -Wall -Wextra -O2 -fPIC -J lib/coxswain/gfortran
            -c include/cox.f90 -o cox_fortran.o
    COMMAND "${CMAKE_AR}" rcs lib/libcox_fortran.a cox_fortran.o
    DEPENDS "${PROJECT_BINARY_DIR}/include/cox.f90"
    VERBATIM)
  list(APPEND sdk_files "${PROJECT_BINARY_DIR}/lib/libcox_fortran.a")
endif()

foreach(name cox cox-static cox-ccs)
  configure_file("${bindings}/packaging/${name}.pc.in" lib/pkgconfig/${name}.pc @ONLY)
endforeach()
configure_file("${bindings}/packaging/cox-config.cmake" lib/cmake/cox/cox-config.cmake COPYONLY)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(lib/cmake/cox/cox-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)

# Python: a directory for PYTHONPATH or pip, with its own libcox; and a zip that keepers lend.
set(python_dir "${PROJECT_BINARY_DIR}/lib/coxswain/python")
configure_file("${bindings}/python/pyproject.toml.in" "${python_dir}/pyproject.toml" @ONLY)
file(GLOB python_files CONFIGURE_DEPENDS RELATIVE "${bindings}/python"
     "${bindings}/python/coxswain/*.py" "${bindings}/python/coxswain/py.typed")
list(TRANSFORM python_files PREPEND "${bindings}/python/" OUTPUT_VARIABLE python_paths)
add_custom_command(
  OUTPUT "${PROJECT_BINARY_DIR}/coxswain.zip"
  COMMAND "${CMAKE_COMMAND}" -E tar cf "${PROJECT_BINARY_DIR}/coxswain.zip" --format=zip
          "--mtime=2000-01-01 UTC" ${python_files}
  DEPENDS ${python_paths}
  WORKING_DIRECTORY "${bindings}/python"
  VERBATIM)
cox_embed(coxswain.zip "${PROJECT_BINARY_DIR}/coxswain.zip")
add_custom_command(
  OUTPUT "${python_dir}/coxswain/libcox.so.1"
  COMMAND "${CMAKE_COMMAND}" -E rm -rf "${python_dir}/coxswain"
  COMMAND "${CMAKE_COMMAND}" -E make_directory "${python_dir}/coxswain"
  COMMAND "${CMAKE_COMMAND}" -E copy ${python_paths} $<TARGET_FILE:libcox> "${python_dir}/coxswain"
  DEPENDS ${python_paths} libcox
  VERBATIM)

add_custom_target(sdk ALL DEPENDS ${sdk_files} "${python_dir}/coxswain/libcox.so.1")

# The commands for scripts hold a rank's seat with libcox itself. Its other names are hidden
# there, since cox has its own uses for some.
set(seat_calls init finish step step_count last_error describe series param_double param_int64
               param_bool param_choice param_text waiting)
list(TRANSFORM seat_calls PREPEND --keep-global-symbol=cox_)
add_custom_command(
  OUTPUT "${PROJECT_BINARY_DIR}/libcox_seat.o"
  COMMAND "${CMAKE_OBJCOPY}" ${seat_calls} libcox.o libcox_seat.o
  DEPENDS libcox_static
  VERBATIM)
add_library(libcox_seat STATIC "${PROJECT_BINARY_DIR}/libcox_seat.o")
set_target_properties(libcox_seat PROPERTIES OUTPUT_NAME cox_seat LINKER_LANGUAGE C)
target_link_libraries(cox_settings INTERFACE libcox_seat)

add_executable(ccs-client tests/programs/ccs_client.c)
target_link_libraries(ccs-client PRIVATE libcox_ccs)
set_target_properties(ccs-client PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
