# The examples, which `cox demo` also carries. Open MPI, since its waiting ranks can yield the CPU.
find_package(PkgConfig REQUIRED)
pkg_check_modules(OPEN_MPI REQUIRED IMPORTED_TARGET ompi-c)

function(cox_example name source)
  add_executable(${name} examples/${source})
  target_compile_options(${name} PRIVATE -O2)
  target_link_libraries(${name} PRIVATE ${ARGN} PkgConfig::OPEN_MPI m)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY examples SKIP_BUILD_RPATH ON)
endfunction()

cox_example(heat heat.c)
cox_example(jacobi jacobi.c libcox_static)
cox_example(md md.c libcox_static)
set_source_files_properties(examples/md.c PROPERTIES
                            COMPILE_OPTIONS "-Wa,-I${PROJECT_SOURCE_DIR}/examples"
                            OBJECT_DEPENDS "${PROJECT_SOURCE_DIR}/examples/md-panel.js")
cox_example(jacobi-plain jacobi.c)
target_include_directories(jacobi-plain BEFORE PRIVATE bench/without_cox)

cox_embed(examples/heat $<TARGET_FILE:heat>)
cox_embed(examples/jacobi $<TARGET_FILE:jacobi>)
cox_embed(examples/md $<TARGET_FILE:md>)
foreach(entry jacobi.ini md.ini)
  cox_embed(examples/${entry} "${PROJECT_SOURCE_DIR}/examples/${entry}")
  configure_file(examples/${entry} examples/${entry} COPYONLY)
endforeach()
cox_embed(examples/jacobi.sh "${PROJECT_SOURCE_DIR}/examples/jacobi.sh")
cox_embed(examples/sweep.sh "${PROJECT_SOURCE_DIR}/examples/sweep.sh")
cox_embed(examples/sweep.csv "${PROJECT_SOURCE_DIR}/examples/sweep.csv")
