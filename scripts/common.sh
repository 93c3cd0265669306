# shellcheck shell=bash
# What the commands of ./dev share. They all run from the top of the checkout.

# Debian's Python modules are visible to Debian's Python only, whichever one leads the PATH.
PYTHON=${PYTHON:-/usr/bin/python3}
# So that every checkout shares what ccache holds.
export CCACHE_BASEDIR=$PWD CCACHE_NOHASHDIR=1

say() {
    printf 'dev: %s\n' "$*" >&2
}

die() {
    say "$1"
    [[ -z ${2:-} ]] || printf 'hint: %s\n' "$2" >&2
    exit 1
}

wrong_usage() {
    say "$1"
    echo "hint: ./dev help lists the commands" >&2
    exit 2
}

have() {
    command -v "$1" >/dev/null
}

# Sets $scratch to a directory that is removed on exit. It is in /tmp, which any user can enter.
make_scratch() {
    scratch=$(mktemp -d /tmp/cox-dev-XXXXXX)
    trap 'rm -rf "$scratch"' EXIT
}

# configure DIR: done every time, so that the build notices packages that have arrived since.
# The lock lets several commands of ./dev run at once.
configure() {
    local options=(-DCOX_SANITIZE=OFF)
    [[ $1 != build-asan ]] || options=(-DCOX_SANITIZE=ON)
    [[ -e $1/CMakeCache.txt ]] || options+=(-G Ninja)
    ! have ccache || options+=(-DCMAKE_C_COMPILER_LAUNCHER=ccache)
    mkdir -p "$1"
    flock "$1" cmake -S . -B "$1" "${options[@]}" >/dev/null
}

# build_in DIR TARGET...
build_in() {
    configure "$1"
    say "building in $1/"
    if [[ -t 2 ]]; then
        flock -o "$1" cmake --build "$1" --target "${@:2}" >&2
    else
        flock -o "$1" cmake --build "$1" --target "${@:2}" | sed -E '/^\[[0-9]+\/[0-9]+\] /d' >&2
    fi
}
