# shellcheck shell=bash disable=SC2034 # the lists are for the other scripts
# What each command needs from the system, and how it is installed.
# PACKAGE:PROGRAM is a package that is not needed if PROGRAM is on the PATH.

BUILD_PACKAGES=(
    gcc:cc libc6-dev cmake:cmake ninja-build:ninja pkg-config:pkg-config
    libevent-dev libssl-dev libjansson-dev libsqlite3-dev libinih-dev libzstd-dev libhwloc-dev
    zlib1g-dev libexpat1-dev
    libpmix-dev libopenmpi-dev openmpi-bin esbuild:esbuild npm:npm ca-certificates
)
MPICH_PACKAGES=(mpich libmpich-dev)
SSH_PACKAGES=(openssh-server openssh-client:ssh openssh-sftp-server libnss-wrapper openssl)
SLURM_PACKAGES=(munge slurmctld slurmd slurm-client iproute2 procps:ps)
TEST_PACKAGES=(
    "${SLURM_PACKAGES[@]}" slurm-wlm-torque htcondor
    "${SSH_PACKAGES[@]}" iproute2 nftables tcsh hostname:hostname
    "${MPICH_PACKAGES[@]}" libcmocka-dev python3-pytest python3-pytest-xdist python3-selenium
    python3-mpi4py python3-numpy g++:c++ gfortran:gfortran gdb:gdb elfutils:eu-stack strace:strace zstd:zstd procps:ps
    python3-jsonschema util-linux:setpriv netpipe-mpich2 scalapack-mpi-test
    zsh:zsh fish:fish groff-base:groff nginx
    pajeng:pj_dump otf2-tools:otf2-print libotf2-trace-dev pcp:pmrep python3-prometheus-client
)
FORMAT_PACKAGES=(clang-format:clang-format cmake:cmake npm:npm ca-certificates git:git)
LINT_PACKAGES=(
    "${FORMAT_PACKAGES[@]}" "${MPICH_PACKAGES[@]}" libcmocka-dev clang-tidy:clang-tidy python3 mypy
    shellcheck:shellcheck libotf2-trace-dev
)
BENCH_PACKAGES=(
    "${SLURM_PACKAGES[@]}" htcondor
    "${MPICH_PACKAGES[@]}" "${SSH_PACKAGES[@]}" python3 task-spooler:tsp strace:strace pdsh:pdsh
    clustershell:clush pajeng:pj_dump pcp:pmrep libsimgrid-dev
    otf2-tools:otf2-print libotf2-trace-dev valgrind:valgrind
)

RUFF_VERSION=0.16

as_root() {
    if ((EUID == 0)); then
        "$@"
    else
        sudo "$@"
    fi
}

# apt_get ARGUMENT...: waits for as long as another installation holds the lock.
apt_get() {
    as_root env DEBIAN_FRONTEND=noninteractive ${SYSTEMD_OFFLINE:+SYSTEMD_OFFLINE=1} \
        apt-get -q -o DPkg::Lock::Timeout=-1 "$@" >&2
}

# install_idle 'DAEMON...' PACKAGE...: these packages start daemons that listen, at once and at every
# boot. We need only their programs.
install_idle() {
    SYSTEMD_OFFLINE=1 apt_get install -y --no-install-recommends "${@:2}" || return
    local daemon
    for daemon in $1; do
        if have systemctl; then
            as_root env SYSTEMD_OFFLINE=1 systemctl -q disable "$daemon.service" >&2 || return
        else
            as_root deb-systemd-helper disable "$daemon.service" >&2 || true
            as_root "/etc/init.d/$daemon" stop >&2 || return
            as_root update-rc.d -f "$daemon" remove >&2 || return
        fi
    done
}

# With the table of metrics that its daemon would have made.
install_pcp() {
    install_idle 'pmproxy pmie pmlogger pmcd' pcp || return
    as_root sh -c 'cd /var/lib/pcp/pmns && ./Rebuild -s' >&2
}

# refresh_apt PACKAGE...: get ready to install these.
refresh_apt() {
    ((EUID == 0)) || have sudo ||
        die "packages are missing, and there is no sudo to install them with" \
            "as root, run: apt-get install $*"
    [[ -z ${apt_refreshed:-} ]] || return 0
    apt_refreshed=yes
    # One unreachable source fails the update, but need not fail the installation.
    apt_get update || say "some package lists could not be updated; going on with the others"
}

apt_offers() {
    LC_ALL=C apt-cache policy "$1" | grep 'Candidate: [^(]' >/dev/null
}

is_installed() {
    if [[ $1 == *:* ]] && have "${1#*:}"; then
        return 0
    fi
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "${1%:*}" 2>/dev/null) =~ (^|$'\n')installed ]]
}

# Debian 12 has no HTCondor, and conda-forge's has no daemons, so this unpacks Debian 13's.
need_htcondor() {
    tests/tools/condor-sandbox install >&2 || say "what needs HTCondor will fail; the reason is above"
}

# need PACKAGE...
need() {
    if ! have dpkg-query; then
        say "this is not Debian or Ubuntu, so install the like of these yourself: ${*%:*}"
        return
    fi
    local package missing=()
    for package; do
        if [[ $package == htcondor ]]; then
            need_htcondor
        elif ! is_installed "$package"; then
            missing+=("${package%:*}")
        fi
    done
    ((${#missing[@]})) || return 0
    say "installing ${missing[*]}"
    refresh_apt "${missing[@]}"
    [[ " ${missing[*]} " != *" pcp "* ]] || install_pcp ||
        die "cannot install pcp with its daemons off" "the reason is above"
    for package in munge slurmctld slurmd nginx; do # each has a daemon of its own name
        [[ " ${missing[*]} " != *" $package "* ]] || install_idle "$package" "$package" ||
            die "cannot install $package with its daemon off" "the reason is above"
    done
    apt_get install -y --no-install-recommends "${missing[@]}" ||
        die "cannot install ${missing[*]}" "apt's reason is above"
}

have_llhttp() {
    [[ -n ${LLHTTP_DIR:-} || -e /usr/share/llhttp/llhttp.c ]] ||
        [[ $(cc -print-file-name=libllhttp.a) == /* ]]
}

# Debian 13 has llhttp as a library. Debian 12 has its C sources, in a package meant for Node.js.
need_llhttp() {
    local package
    for package in libllhttp-dev node-llhttp; do
        if ! have_llhttp && have apt-cache; then
            refresh_apt "$package"
            ! apt_offers "$package" || need "$package"
        fi
    done
    have_llhttp || die "this system has no package of llhttp that can be linked statically" \
        "unpack a release of llhttp 8 or 9, and set LLHTTP_DIR to its directory"
}

# need_for_build [PACKAGE...]
need_for_build() {
    need "${BUILD_PACKAGES[@]}" "$@"
    need_llhttp
}

# The build does the same, but the console's checks need its packages without one.
need_node_modules() {
    (cd web && cmake -Dnpm=npm -P ../cmake/InstallWebPackages.cmake >&2)
}

# Fails where Chromium comes only as a snap, as on Ubuntu. A snap has a /tmp of its own, where the
# tests' files are not, and does not start for an account without a home.
need_browser() {
    if ! { have chromium && have chromedriver; } && have apt-cache; then
        refresh_apt chromium chromium-driver
        ! apt_offers chromium-driver || need chromium:chromium chromium-driver:chromedriver
    fi
    have chromium && have chromedriver && [[ $(command -v chromium) != /snap/* ]]
}

# Debian has no ruff. Its layout changes between versions, so ours comes ahead of any other.
need_ruff() {
    local prefix=$PWD/build/tools/ruff-$RUFF_VERSION
    PATH=$prefix/bin:$PATH
    [[ $(ruff --version 2>/dev/null) != "ruff $RUFF_VERSION."* ]] || return 0
    local installer
    for installer in micromamba mamba conda; do
        have "$installer" || continue
        say "installing ruff $RUFF_VERSION from conda-forge"
        "$installer" create -q -y -p "$prefix" --override-channels -c conda-forge --no-deps \
            "ruff=$RUFF_VERSION" >&2 || continue
        hash -r
        return
    done
    have ruff || die "ruff is missing, and neither micromamba nor conda could install it" \
        "install one of those, or ruff itself: pipx install 'ruff==$RUFF_VERSION.*'"
    say "using $(ruff --version), though the code is laid out by $RUFF_VERSION"
}
