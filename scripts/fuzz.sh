# shellcheck shell=bash
# ./dev fuzz. What a target has learnt stays in build-fuzz/corpus/, and its next run goes on from
# there. The quick run starts from the seeds alone, so that it tries the same inputs each time.

FUZZ_PACKAGES=(clang:clang libclang-rt-dev)
QUICK_FUZZ_RUNS=20000 # unless a target's source says "Quick runs: N"

build_fuzzers() {
    need_for_build "${FUZZ_PACKAGES[@]}"
    local options=(-G Ninja -DCMAKE_C_COMPILER=clang)
    ! have ccache || options+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache)
    cmake -S tests/fuzz -B build-fuzz "${options[@]}" >/dev/null
    say "building in build-fuzz/"
    cmake --build build-fuzz --target "${@/#/fuzz_}" | sed -E '/^\[[0-9]+\/[0-9]+\] /d' >&2
}

# fuzz_one NAME CORPUS OPTION...
fuzz_one() {
    local log=build-fuzz/$1.log
    mkdir -p "$2"
    if COX_FUZZ_SEEDS=$2 "build-fuzz/fuzz_$1" -timeout=20 -max_len=8192 \
        -artifact_prefix="build-fuzz/$1-" "${@:3}" "$2" >"$log" 2>&1; then
        sed -En "s/^#([0-9]+)\s+DONE\s+cov: ([0-9]+).*/$1: \\1 inputs reached \\2 edges/p" "$log"
    else
        grep -av '^#[0-9]' "$log" | tail -n 60 >&2
        return 1
    fi
}

run_fuzz() {
    local quick='' seconds=60 runs name names=() broken=()
    while (($#)); do
        case $1 in
        --quick) quick=yes ;;
        --seconds)
            [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || wrong_usage "--seconds takes a number, such as 600"
            seconds=$2
            shift
            ;;
        *)
            [[ -e tests/fuzz/fuzz_$1.c ]] || wrong_usage "there is no tests/fuzz/fuzz_$1.c"
            names+=("$1")
            ;;
        esac
        shift
    done
    ((${#names[@]})) || mapfile -t names < <(basename -s .c tests/fuzz/fuzz_*.c | cut -d_ -f2-)
    build_fuzzers "${names[@]}"
    make_scratch
    for name in "${names[@]}"; do
        if [[ -n $quick ]]; then
            runs=$(sed -En 's/.*Quick runs: ([0-9]+).*/\1/p' "tests/fuzz/fuzz_$name.c")
            # shellcheck disable=SC2154 # set by make_scratch
            fuzz_one "$name" "$scratch/$name" -seed=1 -runs="${runs:-$QUICK_FUZZ_RUNS}" ||
                broken+=("$name")
        else
            fuzz_one "$name" "build-fuzz/corpus/$name" -max_total_time="$seconds" || broken+=("$name")
        fi
    done
    ((${#broken[@]} == 0)) || die "these targets found a fault: ${broken[*]}" \
        "to see it again, run build-fuzz/fuzz_NAME on the file that its report names"
}
