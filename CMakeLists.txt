cmake_minimum_required(VERSION 3.22)
project(coxswain VERSION 0.1.0 LANGUAGES C)

option(COX_SANITIZE "Build with ASan and UBSan, which need dynamic linking" OFF)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE)
add_compile_options(-g -Wall -Wextra -Wshadow -Wconversion -fstack-protector-strong
                    "-ffile-prefix-map=${PROJECT_SOURCE_DIR}/=")
# Warnings are errors with the compiler that CI uses. Another's new warning must not stop a user.
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_C_COMPILER_VERSION MATCHES "^12\\.")
  add_compile_options(-Werror)
  add_link_options(LINKER:--fatal-warnings)
endif()
include_directories(src include)
include(cmake/Embed.cmake)

# Everything that goes into `cox`, and the unit tests of it, is built with these.
add_library(cox_settings INTERFACE)
target_compile_definitions(cox_settings INTERFACE COX_VERSION="${PROJECT_VERSION}")
if(COX_SANITIZE)
  set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
  target_compile_options(cox_settings INTERFACE -Og -g1 -fno-omit-frame-pointer ${sanitizers})
  target_link_options(cox_settings INTERFACE ${sanitizers})
else()
  target_compile_options(cox_settings INTERFACE -O2 -ffunction-sections -fdata-sections)
endif()

include(cmake/Llhttp.cmake)

# Each of these adds its own targets and embeds what they make.
file(GLOB parts CONFIGURE_DEPENDS cmake/parts/*.cmake)
foreach(part IN LISTS parts)
  include("${part}")
endforeach()
cox_embed_table("${PROJECT_BINARY_DIR}/embedded.c")

set(sources "${PROJECT_BINARY_DIR}/embedded.c")
foreach(layer base model sched link stage timeline store pool server keeper agent cli)
  file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS "src/${layer}/*.c")
  list(APPEND sources ${layer_sources})
endforeach()
add_library(cox_core STATIC ${sources})
target_link_libraries(cox_core PUBLIC cox_settings llhttp event_core jansson sqlite3 inih zstd hwloc
                                      expat ssl crypto z m pthread)

add_executable(cox src/main.c)
# Whole, so that two functions of one name fail the link instead of one standing in for the other.
target_link_libraries(cox PRIVATE -Wl,--whole-archive $<TARGET_FILE:cox_core> -Wl,--no-whole-archive
                                  cox_core)
if(NOT COX_SANITIZE)
  # A linker warning here means a call that would load the host's libraries: see static_link.c.
  set(refused dlopen getaddrinfo gethostbyname getprotobynumber getservbyname)
  list(TRANSFORM refused PREPEND "LINKER:--wrap=")
  target_sources(cox PRIVATE src/static_link.c)
  target_link_options(cox PRIVATE -static LINKER:--gc-sections ${refused})
endif()

enable_testing()
add_custom_target(unit_tests DEPENDS gate-race)
# ThreadSanitizer cannot map its memory where addresses are as random as recent kernels make them.
add_test(NAME gate-race COMMAND setarch -R ./tests/gate-race)
file(GLOB unit_sources CONFIGURE_DEPENDS tests/unit/test_*.c)
foreach(source IN LISTS unit_sources)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} EXCLUDE_FROM_ALL "${source}")
  target_link_libraries(${name} PRIVATE cox_core cmocka)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY unit)
  add_dependencies(unit_tests ${name})
  add_test(NAME ${name} COMMAND ./unit/${name}) # relative, so that a copy of the build runs
endforeach()
