# Run in web/. Installs its packages if they are missing or older than the lock file.
get_filename_component(lock package-lock.json ABSOLUTE)
get_filename_component(installed node_modules/.package-lock.json ABSOLUTE)
if(NOT EXISTS "${installed}" OR NOT "${installed}" IS_NEWER_THAN "${lock}")
  execute_process(COMMAND "${npm}" ci --include=dev --ignore-scripts --loglevel=error
                  COMMAND_ERROR_IS_FATAL ANY)
endif()
