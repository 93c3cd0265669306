# shellcheck shell=sh disable=SC3067
# What a host's /bin/sh reads from ssh, followed by a call of `bootstrap`. It finds a directory that
# can hold programs, asks for the executable unless it is there, and becomes the bridge.
# docs/protocol/ssh.md has the dialogue. With the executable in place it starts one process, `id`.

say() {
    printf '\n%s %s\n' "$mark" "$*"
}

fail() {
    say "fail $*"
    exit 1
}

pass_over() {
    faults="$faults${faults:+; }'$dir' $1"
    rm -f "$part" "$exe.place"
    [ -z "$2" ] || rmdir "$dir"
    return 1
} 2>/dev/null

check_system() {
    system=$(uname -sm)
    [ "$system" = "Linux $arch" ] || { say "foreign $system" && exit 1; }
}

is_ours() {
    [ -d "$dir" ] && [ ! -h "$dir" ] && [ -O "$dir" ]
}

# All the bytes are read even if they cannot be written, so that the dialogue can go on.
receive() {
    trouble=$(head -c "$size" | { cat 2>&1 >"$part" || cat >/dev/null; })
    [ "$(wc -c <"$part")" -eq "$size" ] && mv -f "$part" "$exe" && return
    pass_over "cannot take the executable (${trouble##*: })" made
}

# Hosts that share the directory name the same place, so that only one of them is sent the file.
deploy() {
    mkdir "$dir" 2>/dev/null
    [ -e "$dir" ] || { pass_over "cannot be made" || return; }
    is_ours || { pass_over "is somebody else's" || return; }
    (: >"$part" && chmod 700 "$part") 2>/dev/null || { pass_over "cannot be written" made || return; }
    "$part" 2>/dev/null || { pass_over "is mounted noexec" made || return; }
    (set -C && echo "$mark" >"$exe.place") 2>/dev/null
    { read -r place <"$exe.place"; } 2>/dev/null
    while [ ! -x "$exe" ] || [ -n "$afresh" ]; do
        say "want ${place:-$mark}"
        read -r answer || { pass_over "" made || exit 1; }
        [ "$answer" = look ] || { receive && afresh=; } || return
    done
    rm -f "$part" "$exe.place"
}

bootstrap() {
    mark=$1 hash=$2 size=$3 arch=$4 afresh=$5
    say in
    umask 077
    uid=$(id -u) || fail "it has no 'id' command"
    set -- "${COX_RUNTIME_DIR:-/tmp}/cox-$uid" "/var/tmp/cox-$uid" "${HOME:-/nonexistent}/.cox-$uid" \
        "/dev/shm/cox-$uid"
    for dir; do
        exe=$dir/exe-$hash
        [ -z "$afresh" ] && is_ours && [ -x "$exe" ] && become_bridge
    done
    check_system
    trap '' HUP PIPE
    for dir; do
        exe=$dir/exe-$hash part=$dir/part-$mark
        deploy && become_bridge
    done
    fail "it has no directory that can hold a program: $faults"
}

become_bridge() {
    say found
    exec "$exe" --bridge "$mark"
}
