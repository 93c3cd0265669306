# The examples, which `cox demo` also carries. Open MPI, since its waiting ranks can yield the CPU.
find_package(PkgConfig REQUIRED)
pkg_check_modules(OPEN_MPI REQUIRED IMPORTED_TARGET ompi-c)

add_executable(heat examples/heat.c)
target_compile_options(heat PRIVATE -O2)
target_link_libraries(heat PRIVATE PkgConfig::OPEN_MPI m)
set_target_properties(heat PROPERTIES RUNTIME_OUTPUT_DIRECTORY examples SKIP_BUILD_RPATH ON)

cox_embed(examples/heat $<TARGET_FILE:heat>)
cox_embed(examples/sweep.sh "${PROJECT_SOURCE_DIR}/examples/sweep.sh")
cox_embed(examples/sweep.csv "${PROJECT_SOURCE_DIR}/examples/sweep.csv")
