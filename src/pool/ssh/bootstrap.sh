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

note_fault() {
    faults="$faults${faults:+; }'$dir' $1"
}

# Always fails, as `deploy` then does.
pass_over() {
    note_fault "$1"
    rm -f "$part" "$exe.place"
    rmdir "$dir"
    return 1
} 2>/dev/null

check_system() {
    system=$(uname -sm)
    [ "$system" = "Linux $arch" ] || { say "foreign $system" && exit 1; }
}

is_ours() {
    [ -d "$dir" ] && [ ! -h "$dir" ] && [ -O "$dir" ]
}

store() {
    if [ "$answer" = take ]; then
        head -c "$size"
    else
        head -c "${answer#unpack }" | zstd -dcq
    fi >"$part"
}

# After a failed write, what is on its way is skipped up to the mark, so the dialogue can go on.
receive() {
    trouble=$({ store && [ "$(wc -c <"$part")" -eq "$size" ] && mv -f "$part" "$exe"; } 2>&1) &&
        afresh='' && return
    true >"$part"
    say spoilt
    grep -q "$mark"
    [ "$answer" = take ] || { form=plain && return; } # zstd itself may be what is wrong
    pass_over "cannot take the executable (${trouble##*: })"
}

# Hosts that share the directory name the same place, so that only one of them is sent the file.
deploy() {
    mkdir -m 700 "$dir" 2>/dev/null
    [ -e "$dir" ] || { pass_over "cannot be made" || return; }
    is_ours || { note_fault "is somebody else's" && return 1; }
    (: >"$part" && chmod 700 "$dir" "$part") 2>/dev/null ||
        { pass_over "cannot be written" || return; }
    "$part" 2>/dev/null || { pass_over "is mounted noexec" || return; }
    (set -C && echo "$mark" >"$exe.place") 2>/dev/null
    { read -r place <"$exe.place"; } 2>/dev/null
    while [ ! -O "$exe" ] || [ ! -x "$exe" ] || [ -n "$afresh" ]; do
        say "want $form ${place:-$mark}"
        read -r answer || { pass_over "" || exit 1; }
        [ "$answer" = look ] || receive || return
    done
    rm -f "$part" "$exe.place"
}

bootstrap() {
    mark=$1 hash=$2 size=$3 arch=$4 afresh=$5 faults='' place='' login_path=$PATH
    PATH=/usr/bin:/bin:$PATH
    say in
    uid=$(id -u) || fail "it has no id command"
    set -- "${COX_RUNTIME_DIR:-/tmp}/cox-$uid" "/var/tmp/cox-$uid" \
        "${HOME:-/nonexistent}/.cox-$uid" "/dev/shm/cox-$uid"
    for dir; do
        exe=$dir/exe-$hash
        [ -z "$afresh" ] && is_ours && [ -O "$exe" ] && [ -x "$exe" ] && become_bridge
    done
    check_system
    command -v zstd >/dev/null && form=zstd || form=plain
    trap '' HUP PIPE XFSZ
    for dir; do
        exe=$dir/exe-$hash part=$dir/part-$mark
        deploy && become_bridge
    done
    fail "it has no directory that can hold a program: $faults"
}

become_bridge() {
    say found
    PATH=$login_path
    exec "$exe" --bridge "$mark"
}
