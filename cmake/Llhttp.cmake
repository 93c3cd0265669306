# The target `llhttp`. Debian 12 has its sources and Debian 13 a static library; elsewhere the
# environment variable LLHTTP_DIR can name an unpacked release.
find_path(LLHTTP_SOURCE_DIR llhttp.c HINTS ENV LLHTTP_DIR PATHS /usr/share/llhttp PATH_SUFFIXES src)
find_path(LLHTTP_INCLUDE_DIR llhttp.h REQUIRED
          HINTS ENV LLHTTP_DIR "${LLHTTP_SOURCE_DIR}/../include/llhttp" PATH_SUFFIXES include)
target_include_directories(cox_settings SYSTEM INTERFACE "${LLHTTP_INCLUDE_DIR}")

if(LLHTTP_SOURCE_DIR)
  set(llhttp_sources llhttp.c api.c http.c)
  list(TRANSFORM llhttp_sources PREPEND "${LLHTTP_SOURCE_DIR}/")
  add_library(llhttp STATIC ${llhttp_sources})
  # Without this, version 8 accepts a bare CR in a header. Version 9 is always strict.
  target_compile_definitions(llhttp PUBLIC LLHTTP_STRICT_MODE=1)
  target_compile_options(llhttp PRIVATE -w)
  target_link_libraries(llhttp PRIVATE cox_settings)
else()
  find_library(LLHTTP_LIBRARY libllhttp.a REQUIRED)
  add_library(llhttp STATIC IMPORTED)
  set_target_properties(llhttp PROPERTIES IMPORTED_LOCATION "${LLHTTP_LIBRARY}")
endif()
