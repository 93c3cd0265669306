# The script that a host's shell runs, and the hash by which hosts know this executable.
cox_embed(bootstrap.sh "${PROJECT_SOURCE_DIR}/src/pool/ssh/bootstrap.sh")
target_link_options(cox_settings INTERFACE LINKER:--build-id=sha1)
