#!/usr/bin/env bash
# install.sh COX PREFIX: lay out a built cox with its manual, completions and examples.
set -euo pipefail
umask 022

top=$(dirname "$(readlink -f "$0")")/..
cox=$1
prefix=$2
doc=$prefix/share/doc/coxswain

# generate FILE ARGUMENT...: what cox prints becomes FILE, under PREFIX/share.
generate() {
    local file=$prefix/share/$1
    mkdir -p "${file%/*}"
    "$cox" "${@:2}" >"$file"
}

# By renaming, so that running jobs keep the old executable and none starts from half a new one.
install -D -m 755 "$cox" "$prefix/bin/.cox.new"
mv -f "$prefix/bin/.cox.new" "$prefix/bin/cox"

generate man/man1/cox.1 help --man
generate bash-completion/completions/cox completions bash
generate zsh/site-functions/_cox completions zsh
generate fish/vendor_completions.d/cox.fish completions fish

mkdir -p "$doc"
tar -C "$top" -c --mode=u+w,a+rX --exclude=__pycache__ README.md LICENSE docs examples |
    tar -C "$doc" -x --no-same-owner --no-same-permissions
