# shellcheck shell=bash
# ./dev lint and ./dev format.

CHECKS=(layers format python shell web tidy)

# with_files 'PATTERN...' COMMAND...: run it on the project's files that match, new ones included.
with_files() {
    local patterns file files=()
    read -ra patterns <<<"$1"
    while IFS= read -rd '' file; do
        [[ ! -e $file ]] || files+=("$file")
    done < <(git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}")
    ((${#files[@]})) || die "git lists no file like $1" "this command needs a git checkout"
    "${@:2}" "${files[@]}"
}

# Each check runs as a condition, where `set -e` is off, and so gathers its own status.

check_layers() {
    "$PYTHON" scripts/check_layers.py src
}

check_format() {
    with_files '*.c *.h' clang-format --dry-run --Werror
}

check_python() {
    local status=0 typed_python='bench/*.py scripts/*.py bindings/*.py'
    typed_python+=' tests/harness.py tests/sshd.py tests/lab.py tests/network.py tests/slurm.py'
    typed_python+=' tests/pbs.py tests/htcondor.py tests/tools/*.py'
    with_files '*.py' ruff check --quiet || status=1
    with_files '*.py' ruff format --quiet --diff || status=1
    with_files "$typed_python" \
        "$PYTHON" -m mypy --strict \
        --no-error-summary --cache-dir build/mypy || status=1
    return $status
}

check_shell() {
    with_files 'dev .ci/run *.sh *.bash tests/tools/*-sandbox' shellcheck --external-sources
}

check_web() {
    local status=0
    npm --prefix web run --silent typecheck || status=1
    npm --prefix web run --silent lint || status=1
    return $status
}

check_tidy() {
    configure build && with_files '*.c src/*.h' "$PYTHON" scripts/check_c.py build
}

run_lint() {
    local check checks=("$@") broken=()
    (($#)) || checks=("${CHECKS[@]}")
    for check in "${checks[@]}"; do
        [[ " ${CHECKS[*]} " == *" $check "* ]] ||
            wrong_usage "there is no check '$check', only: ${CHECKS[*]}"
    done
    need_for_build "${LINT_PACKAGES[@]}"
    [[ ${checks[*]} != *python* ]] || need_ruff
    [[ ${checks[*]} != *web* ]] || need_node_modules
    for check in "${checks[@]}"; do
        say "checking $check"
        "check_$check" || broken+=("$check")
    done
    ((${#broken[@]} == 0)) ||
        die "these checks failed: ${broken[*]}" "./dev format mends what is only layout"
    say "every check passed"
}

run_format() {
    need "${FORMAT_PACKAGES[@]}"
    need_ruff
    need_node_modules
    with_files '*.c *.h' clang-format -i
    with_files '*.py' ruff check --quiet --select I --fix
    with_files '*.py' ruff format --quiet
    npm --prefix web run --silent format
}
