#!/usr/bin/env bash
# install.sh COX PREFIX: lay out a built cox with its libraries, manual, completions and examples.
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

# replace MODE SOURCE FILE: by renaming, so that running jobs keep the old file under PREFIX and
# none starts from half a new one.
replace() {
    install -D -m "$1" "$2" "$prefix/$3.new"
    mv -f "$prefix/$3.new" "$prefix/$3"
}

replace 755 "$cox" bin/cox

build=$(dirname "$cox")
while IFS= read -rd '' file; do
    replace 644 "$build/$file" "$file"
done < <(cd "$build" && find include lib -name __pycache__ -prune -o -type f -print0)
ln -sfn libcox.so.1 "$prefix/lib/libcox.so"

generate man/man1/cox.1 help --man
generate bash-completion/completions/cox completions bash
generate zsh/site-functions/_cox completions zsh
generate fish/vendor_completions.d/cox.fish completions fish

mkdir -p "$doc"
tar -C "$top" -c --mode=u+w,a+rX --exclude=__pycache__ README.md LICENSE docs examples |
    tar -C "$doc" -x --no-same-owner --no-same-permissions
