# find_package(cox) gives these targets:
#
#   cox::cox      libcox.so, for C and C++
#   cox::static   libcox.a
#   cox::ccs      the CCS client of cox_ccs.h
#   cox::fortran  the module `cox`, built by the project's own compiler, if it has enabled Fortran

get_filename_component(_cox_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)

function(_cox_import target kind file)
  if(NOT TARGET ${target})
    add_library(${target} ${kind} IMPORTED)
    set_target_properties(${target} PROPERTIES
      IMPORTED_LOCATION "${_cox_prefix}/lib/${file}"
      INTERFACE_INCLUDE_DIRECTORIES "${_cox_prefix}/include")
  endif()
endfunction()

_cox_import(cox::cox SHARED libcox.so.1)
_cox_import(cox::static STATIC libcox.a)
_cox_import(cox::ccs STATIC libcox_ccs.a)

if(CMAKE_Fortran_COMPILER_LOADED AND NOT TARGET cox_fortran)
  set(_cox_modules "${CMAKE_CURRENT_BINARY_DIR}/cox_modules")
  add_library(cox_fortran STATIC EXCLUDE_FROM_ALL "${_cox_prefix}/include/cox.f90")
  set_target_properties(cox_fortran PROPERTIES Fortran_MODULE_DIRECTORY "${_cox_modules}"
                                               POSITION_INDEPENDENT_CODE ON)
  target_include_directories(cox_fortran INTERFACE "${_cox_modules}")
  target_link_libraries(cox_fortran PUBLIC cox::cox)
  add_library(cox::fortran ALIAS cox_fortran)
  unset(_cox_modules)
endif()
unset(_cox_prefix)
