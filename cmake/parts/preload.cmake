# The library behind --unbuffered. It is loaded into users' programs, so it is never sanitized.
add_library(cox_unbuffer MODULE src/preload/unbuffer.c)
target_compile_options(cox_unbuffer PRIVATE -O2)
target_link_options(cox_unbuffer PRIVATE -s)
cox_embed(libcox_unbuffer.so "$<TARGET_FILE:cox_unbuffer>")
