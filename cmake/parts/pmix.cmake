# The PMIx helper. It needs libpmix's headers, but opens the library only when it runs.
find_package(PkgConfig REQUIRED)
pkg_check_modules(PMIX REQUIRED pmix)

add_executable(cox-pmix
  src/pmix/calls.c src/pmix/dirs.c src/pmix/library.c src/pmix/main.c src/pmix/neighbours.c
  src/pmix/relay.c src/pmix/server.c src/pmix/spawn.c
  src/keeper/mpi_layout.c src/keeper/mpi_wish.c src/keeper/pmix_message.c src/link/wire.c
  src/base/buf.c src/base/error.c src/base/fs.c src/base/mem.c src/base/strv.c src/base/text.c)
target_include_directories(cox-pmix SYSTEM PRIVATE ${PMIX_INCLUDE_DIRS})
target_compile_options(cox-pmix PRIVATE -O2 -ffunction-sections)
target_link_options(cox-pmix PRIVATE -s -Wl,--gc-sections -Wl,--as-needed)
target_link_libraries(cox-pmix PRIVATE ${CMAKE_DL_LIBS} pthread)
cox_embed(cox-pmix $<TARGET_FILE:cox-pmix>)

# The libraries that keep MPICH from hanging in MPI_Finalize, and explain why it cannot spawn. The
# first one's source says why they link nothing.
foreach(name mpich_finalize mpich_spawn)
  add_library(cox_${name} MODULE src/preload/${name}.c)
  target_compile_options(cox_${name} PRIVATE -O2 -U_FORTIFY_SOURCE)
  target_link_options(cox_${name} PRIVATE -s -nostdlib)
  target_link_libraries(cox_${name} PRIVATE gcc)
  cox_embed(libcox_${name}.so "$<TARGET_FILE:cox_${name}>")
endforeach()
