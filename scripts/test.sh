# shellcheck shell=bash disable=SC2154 # $scratch is set by make_scratch
# ./dev test. Root passes every permission check, which would hide faults, so when root starts the
# tests they run as `nobody`, on a read-only copy: the checkout may be where only root can go.

passed=0
failed=0
possible="(slow or not slow)" # a marker expression for the tests that this system can run
not_run=()

# stage PATH...: make these, from the checkout, readable at the same place under $tree.
stage() {
    ((EUID == 0)) || return 0
    local unneeded=(.git CMakeFiles libcox_core.a 'build*/traces' 'build*/mypy' '.*_cache')
    # tar exits with 1 if a directory changes under it, as when ./dev lint runs too.
    { tar -c --mode=a+rX,go-w "${unneeded[@]/#/--exclude=}" "$@" || (($? == 1)); } |
        tar -C "$tree" -xp --no-same-owner
}

prepare_tree() {
    make_scratch
    mkdir "$scratch/home"
    tree=$PWD
    corpus=$(readlink -m "${COX_CORPUS:-../shared/traces}")
    ((EUID == 0)) || return 0
    tree=$scratch/tree
    mkdir "$tree"
    chmod 755 "$scratch" "$tree"
    chown nobody: "$scratch/home"
    stage --exclude='./build*' --exclude=./dist --exclude=node_modules .
    [[ -d $corpus ]] || return 0
    cp -rL --no-preserve=mode "$corpus" "$scratch/corpus"
    corpus=$scratch/corpus
    chmod -R a+rX "$corpus"
}

as_tester() {
    if ((EUID == 0)); then
        setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups \
            env -i PATH="$PATH" HOME="$scratch/home" LANG=C.UTF-8 "$@"
    else
        env "$@"
    fi
}

# suite TITLE DIR COMMAND...: run it, keep its output in $scratch/log and its exit code in $status.
suite() {
    printf '\n== %s\n' "$1"
    status=0
    (cd "$2" && as_tester "${@:3}") </dev/null 2>&1 | tee "$scratch/log" || status=$?
}

# tally PASSED FAILED: a suite that broke, or ran nothing, counts as a failure whatever it says.
tally() {
    passed=$((passed + $1))
    failed=$((failed + $2))
    if (($2 == 0 && (status != 0 || $1 == 0))); then
        failed=$((failed + 1))
    fi
}

# count PATTERN: the number that the pattern's group last matched in the suite's output, or 0.
count() {
    local number
    number=$(sed -En "s/$1/\\1/p" "$scratch/log" | tail -n 1)
    echo "${number:-0}"
}

run_unit_tests() {
    # ctest writes where it starts, so it starts in a directory that only points to the build.
    local dir=$scratch/home/$1
    as_tester mkdir "$dir"
    printf 'subdirs([==[%s]==])\n' "$tree/$1" | as_tester tee "$dir/CTestTestfile.cmake" >/dev/null
    suite "unit tests, $1" "$dir" ctest -j "$(nproc)" --timeout 300 --output-on-failure
    tally "$(grep -ac '^\[ *OK \]' "$dir/Testing/Temporary/LastTest.log" || true)" \
        "$(count '.* ([0-9]+) tests failed out of .*')"
}

run_console_tests() {
    stage web/node_modules
    suite "the console's unit tests" "$tree/web" npm test --silent
    tally "$(count '^[^ ]+ pass ([0-9]+)$')" "$(count '^[^ ]+ fail ([0-9]+)$')"
}

# run_pytest BUILD-DIR ARGUMENT...: the tests mostly wait, hence more workers than CPUs.
run_pytest() {
    suite "pytest, $1" "$tree" COX_BUILD="$tree/$1" COX_CORPUS="$corpus" \
        "$PYTHON" -B -m pytest -q -o cache_dir="$scratch/home/cache" \
        -n "$(($(nproc) * 3))" --maxprocesses 16 "${@:2}"
    local before='^.*\b' after='\b.* in [0-9.]+s.*$'
    tally "$(count "$before([0-9]+) passed$after")" \
        "$(($(count "$before([0-9]+) failed$after") + $(count "$before([0-9]+) errors?$after")))"
}

test_selection() {
    local dir=build
    if [[ $1 == --sanitize ]]; then
        dir=build-asan
        shift
    fi
    need_browser || true
    build_in "$dir" all
    stage "$dir"
    run_pytest "$dir" "$@"
}

# test_build DIR MARKERS [PYTEST-ARGUMENT...]
test_build() {
    build_in "$1" all unit_tests
    stage "$1"
    run_unit_tests "$1"
    run_pytest "$1" -m "${@:2}"
}

# leave_out MARKER REASON: what this system cannot run is named at the end. In CI it is a failure.
leave_out() {
    [[ -z ${CI:-} ]] || die "$2"
    possible+=" and not $1"
    not_run+=("$2")
}

check_namespaces() {
    as_tester unshare --map-root-user --mount --uts --net true 2>/dev/null ||
        leave_out namespaces "some tests need user namespaces, which this system forbids"
}

test_everything() {
    check_namespaces
    need_browser ||
        leave_out browser "the browser tests need chromedriver, and a chromium that is not a snap"
    build_in build all
    stage build
    # The second build is made while the first one's tests wait. If it fails, it is made again aloud.
    (renice -n 19 "$BASHPID" && build_in build-asan all unit_tests) &>/dev/null &
    run_pytest build -m "$possible"
    run_console_tests
    wait $! || true
    test_build build-asan "$possible and not browser and not slow" --one-in 8
}

run_tests() {
    need_for_build "${TEST_PACKAGES[@]}"
    prepare_tree
    case $* in
    '') test_everything ;;
    --quick)
        check_namespaces
        test_build build "$possible and not browser and not slow"
        run_console_tests
        ;;
    *) test_selection "$@" ;;
    esac
    local reason
    for reason in "${not_run[@]}"; do
        say "NOT RUN: $reason; see docs/development.md"
    done
    printf '\n%d passed, %d failed\n' "$passed" "$failed"
    ((failed == 0))
}
