# The libFuzzer targets. They need clang and a small share of the sources, so they are a project of
# their own, which `./dev fuzz` builds in build-fuzz/.
cmake_minimum_required(VERSION 3.22)
project(coxswain_fuzz LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(src "${PROJECT_SOURCE_DIR}/../../src")
include_directories("${src}" "${src}/../include")
add_compile_definitions(_GNU_SOURCE FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION)
add_compile_options(-gline-tables-only -O1 -Wall -Wextra -fno-omit-frame-pointer
                    -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
add_link_options(-fsanitize=fuzzer,address,undefined)

set(parsers base/*.c model/*.c sched/shape.c link/*.c timeline/*.c timeline/*/*.c
            pool/ssh/complaint.c pool/batch/*.c keeper/mpi_*.c keeper/pmi*.c keeper/trace/*.c
            server/config.c server/queue_ini.c server/timelines/action.c server/timelines/subject.c
            sched/rules.c sched/spread.c server/serving/plan.c sched/plan.c sched/schedule.c sched/tau.c
            server/monitor/*.c agent/sample/*.c sched/balance.c keeper/balance/*.c libcox/*.c
            keeper/outcome.c keeper/steer/*.c keeper/publish/*.c agent/via/*book.c sched/place.c
            keeper/asks.c keeper/report.c server/portal/user_settings.c)
list(TRANSFORM parsers PREPEND "${src}/")
file(GLOB sources CONFIGURE_DEPENDS ${parsers})
add_library(parsers STATIC ${sources})
target_link_libraries(parsers PUBLIC event_core jansson inih zstd z expat ssl crypto m)
add_library(driver OBJECT fuzz.c)
add_library(timelines STATIC timelines.c script.c)

file(GLOB targets CONFIGURE_DEPENDS fuzz_*.c)
foreach(source IN LISTS targets)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE driver timelines parsers)
endforeach()

add_library(cox_settings INTERFACE)
include(../../cmake/Llhttp.cmake)
file(GLOB http "${src}/server/http*.c")
target_sources(fuzz_http PRIVATE ${http} "${src}/server/api/url.c" "${src}/server/serving/crowd.c"
                                 "${src}/server/serving/peer.c" "${src}/server/serving/wire.c")
target_link_libraries(fuzz_http PRIVATE cox_settings llhttp)
