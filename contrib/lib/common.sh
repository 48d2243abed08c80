# shellcheck shell=bash
# Locations, messages, locks and stamps that the scripts in contrib share.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2034  # the variables are for the scripts that source this

root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

# The machine, by the names that conda and CUDA's packages have for it.
machine=$HOSTTYPE
case $machine in
x86_64) conda_platform=linux-64 cuda_target=x86_64-linux ;;
*) conda_platform=linux-$machine cuda_target=sbsa-linux ;;
esac

note() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    note "$@"
    exit 1
}

# Print a table of contrib/pins without its comments.
pins() {
    awk -v name="$conda_platform" '!/^#/ { sub("PLATFORM", name); print }' \
        "$root/contrib/pins/$1.txt"
}

# Print the row of table $1 whose first word is $2, without that word.
pin() {
    pins "$1" | KEY=$2 awk '$1 == ENVIRON["KEY"] { $1 = ""; print }'
}

digest() {
    sha256sum | cut -c1-16
}

# logged LOG WHAT COMMAND...: keep the output to ourselves unless it fails.
logged() {
    local log=$1 what=$2
    shift 2
    if [ -t 2 ] || [ -n "${VKRDMA_VERBOSE:-}" ]; then
        note "$what"
    fi
    "$@" >"$log" 2>&1 </dev/null && return
    tail -n 60 "$log" >&2
    note "$what failed; the full log is $log"
    return 1
}

has_stamp() {
    [ -f "$1" ] && [ "$(cat "$1")" = "$2" ]
}

# once STAMP KEY COMMAND...: run COMMAND unless it has already succeeded for
# KEY. The stamp is written last, so an interrupted step runs again, and the
# kernel drops the lock of a process that dies.
once() {
    local stamp=$1 key=$2
    shift 2
    has_stamp "$stamp" "$key" && return
    mkdir -p "${stamp%/*}"
    (
        flock 9
        has_stamp "$stamp" "$key" && exit
        "$@" 9>&- || exit
        printf '%s\n' "$key" >"$stamp"
    ) 9>"${stamp%/*}/.lock"
}

source_paths=(CHANGELOG.md LICENSE README.md VERSION Makefile.am autogen.sh
    configure.ac pyproject.toml vkrdma.pc.in config contrib docs examples src test)

# Print the names of the source files, each ended by a NUL.
list_sources() {
    if [ -e "$root/.git" ] && git -C "$root" rev-parse 2>/dev/null; then
        git -C "$root" ls-files -z -co --exclude-standard "${source_paths[@]}"
    else
        (cd "$root" && find "${source_paths[@]}" -regextype posix-extended \
            -regex '.*/(\.deps|\.libs|aux|Makefile(\.in)?|lt[^/]*\.m4|libtool\.m4|[^/]*\.(o|lo|la))' \
            -prune -o -type f -print0)
    fi
}

# Autotools and conda cannot work under a path with spaces or the like.
is_plain_path() {
    [[ $1 =~ ^[A-Za-z0-9_./+-]*$ ]]
}

# UCX warns of every UCX_* variable that it does not know, so commands get
# these two under other names, from which a nested call takes them.
if [ -n "${UCX_VERSION:-}" ]; then
    ucx_version=$UCX_VERSION ucx_src=${UCX_SRC:-}
else
    ucx_version=${VKRDMA_UCX_VERSION:-$(pins ucx | awk 'NR == 1 { print $1 }')}
    ucx_src=${UCX_SRC:-${VKRDMA_UCX_SRC:-}}
fi
unset UCX_VERSION UCX_SRC

build=$root/build
if ! is_plain_path "$build"; then
    build=${XDG_CACHE_HOME:-$HOME/.cache}/vkrdma/build-$(digest <<<"$root")
    is_plain_path "$build" ||
        die "cannot build under '$root' or '$build': Autotools needs a path" \
            "without spaces and special characters. Set XDG_CACHE_HOME to one"
fi
deps=$(realpath -m -- "${VKRDMA_DEPS:-$build/deps}")
is_plain_path "$deps" ||
    die "VKRDMA_DEPS is '$deps', but conda needs a path without spaces and" \
        "special characters"
tools=$deps/tools
runtime=$deps/ucx-$ucx_version
variant=$build/ucx-$ucx_version${CC:+-${CC##*/}}
variant+=${VKRDMA_SANITIZE:+-${VKRDMA_SANITIZE//,/-}}
prefix=$variant/install
