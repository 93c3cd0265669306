# The server with imaginary agents, for `./dev bench decisions`. It is built always, since it must
# follow the server's insides.
if(NOT COX_SANITIZE)
  add_executable(decisions bench/decisions.c)
  target_link_libraries(decisions PRIVATE cox_core)
  set_target_properties(decisions PROPERTIES RUNTIME_OUTPUT_DIRECTORY tests)
endif()
