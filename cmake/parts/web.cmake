# The console: bundled by esbuild and carried inside the executable, with the OpenAPI document.

find_program(ESBUILD esbuild REQUIRED)
find_program(NPM npm REQUIRED)

set(web_source "${PROJECT_SOURCE_DIR}/web")
set(web_output "${PROJECT_BINARY_DIR}/web")
file(GLOB_RECURSE web_files CONFIGURE_DEPENDS "${web_source}/src/*")

# The packages are shared by every build directory, so installing them is not an output of any.
add_custom_command(
  OUTPUT "${web_output}/app.js" "${web_output}/app.css"
  COMMAND "${CMAKE_COMMAND}" "-Dnpm=${NPM}" -P "${PROJECT_SOURCE_DIR}/cmake/InstallWebPackages.cmake"
  COMMAND "${ESBUILD}" src/main.tsx "--outfile=${web_output}/app.js" --bundle --minify
          --target=es2022 --jsx=automatic --jsx-import-source=preact --log-level=warning
  DEPENDS ${web_files} "${web_source}/package-lock.json" "${web_source}/tsconfig.json"
  WORKING_DIRECTORY "${web_source}"
  COMMENT "Bundling the console"
  VERBATIM)

# The page around a program's own panel may fetch nothing, so its script is inside it.
file(GLOB sandbox_files CONFIGURE_DEPENDS "${web_source}/src/sandbox/*")
add_custom_command(
  OUTPUT "${web_output}/sandbox.html"
  COMMAND "${ESBUILD}" src/sandbox/main.ts "--outfile=${web_output}/sandbox.html" --bundle --minify
          --target=es2022 --log-level=warning
          "--banner:js=<!doctype html><script>" "--footer:js=</script>"
  DEPENDS ${sandbox_files}
  WORKING_DIRECTORY "${web_source}"
  COMMENT "Bundling the panels' sandbox"
  VERBATIM)

cox_embed(web/sandbox.html "${web_output}/sandbox.html")
cox_embed(web/index.html "${web_source}/index.html")
cox_embed(web/icon.svg "${web_source}/icon.svg")
cox_embed(web/app.js "${web_output}/app.js")
cox_embed(web/app.css "${web_output}/app.css")

file(GLOB openapi_parts CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/server/openapi/*.json")
foreach(part IN LISTS openapi_parts)
  get_filename_component(name "${part}" NAME)
  cox_embed("openapi/${name}" "${part}")
endforeach()
