# The PMIx helper. It needs libpmix's headers, but opens the library only when it runs.
find_package(PkgConfig REQUIRED)
pkg_check_modules(PMIX REQUIRED pmix)

add_executable(cox-pmix
  src/pmix/dirs.c src/pmix/library.c src/pmix/main.c src/pmix/relay.c src/pmix/server.c
  src/keeper/mpi_layout.c src/keeper/pmix_message.c src/link/wire.c
  src/base/buf.c src/base/error.c src/base/fs.c src/base/mem.c src/base/strv.c src/base/text.c)
target_include_directories(cox-pmix SYSTEM PRIVATE ${PMIX_INCLUDE_DIRS})
target_compile_options(cox-pmix PRIVATE -O2 -ffunction-sections)
target_link_options(cox-pmix PRIVATE -s -Wl,--gc-sections -Wl,--as-needed)
target_link_libraries(cox-pmix PRIVATE ${CMAKE_DL_LIBS} pthread)
cox_embed(cox-pmix $<TARGET_FILE:cox-pmix>)

# The library that keeps MPICH from hanging in MPI_Finalize. Its source says why it links nothing.
add_library(cox_mpich_finalize MODULE src/preload/mpich_finalize.c)
target_compile_options(cox_mpich_finalize PRIVATE -O2 -U_FORTIFY_SOURCE)
target_link_options(cox_mpich_finalize PRIVATE -s -nostdlib)
target_link_libraries(cox_mpich_finalize PRIVATE gcc)
cox_embed(libcox_mpich_finalize.so "$<TARGET_FILE:cox_mpich_finalize>")
