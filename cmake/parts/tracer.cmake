# The library behind --trace. It is loaded into any program on any host, so it is never sanitized
# and asks for no version of any symbol. Before glibc 2.34 these two held parts of the C library.
file(GLOB tracer_sources CONFIGURE_DEPENDS src/tracer/*.c)
add_library(cox_tracer MODULE ${tracer_sources})
target_compile_options(cox_tracer PRIVATE -O2 -U_FORTIFY_SOURCE -fno-stack-protector
                                          -fvisibility=hidden -ftls-model=initial-exec)
target_link_options(cox_tracer PRIVATE -s -nostdlib LINKER:--no-as-needed)
target_link_libraries(cox_tracer PRIVATE -l:libdl.so.2 -l:libpthread.so.0 gcc)
cox_embed(libcox_tracer.so "$<TARGET_FILE:cox_tracer>")
