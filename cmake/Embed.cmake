# cox_embed(NAME FILE) carries FILE inside the executable, where src/base/embed.h finds it as NAME.
# FILE may be generated, or be $<TARGET_FILE:...>. cox_embed_table(OUTPUT) comes after every call.

function(cox_embed name file)
  set_property(GLOBAL APPEND PROPERTY cox_embedded_names "${name}")
  set_property(GLOBAL APPEND PROPERTY cox_embedded_files "${file}")
endfunction()

function(cox_embed_table output)
  get_property(names GLOBAL PROPERTY cox_embedded_names)
  get_property(files GLOBAL PROPERTY cox_embedded_files)
  set(script "${PROJECT_SOURCE_DIR}/cmake/WriteEmbedded.cmake")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-Dnames=${names}" "-Dfiles=${files}" "-Doutput=${output}" -P "${script}"
    DEPENDS ${files} "${script}"
    COMMENT "Embedding files"
    VERBATIM)
endfunction()
