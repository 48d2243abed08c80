#!/usr/bin/env bash
# The manual against the product: its code, its settings, links and man pages.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"
shopt -s nullglob
set -o pipefail

here=$VKRDMA_TESTDIR/docs
pages=("$VKRDMA_SRCDIR"/README.m[d] "$VKRDMA_SRCDIR"/docs/*.md)
man=$VKRDMA_PREFIX/share/man
read -ra flags <"$here/cppflags"
flags+=(-I"$here" -I"$VKRDMA_PREFIX/include")

# compiles PAGE: as C and as C++. A fragment's variables need be neither set
# nor used.
compiles() {
    local blocks options=(-fsyntax-only -Wall -Wextra -Werror -Wno-uninitialized
        -Wno-unused-variable -Wno-unused-but-set-variable "${flags[@]}")
    rm -f block-*.c
    awk -f "$here/blocks.awk" "$1" || return
    blocks=(block-*.c)
    "${CC:-cc}" -std=gnu11 "${options[@]}" "${blocks[@]}" &&
        "${CXX:-c++}" -std=c++17 -DOMPI_SKIP_MPICXX -x c++ "${options[@]}" "${blocks[@]}"
}

# check_code NAME COMMAND...: the code uses every optional part.
check_code() {
    local header
    for header in mpi.h vk_mem_alloc.h vkrdma_cuda.h; do
        "${CC:-cc}" -E "${flags[@]}" - <<<"#include <$header>" &>/dev/null || {
            tap_skip "$1" "this build has no $header"
            return
        }
    done
    tap_check "$@"
}

rejects_wrong_code() {
    # shellcheck disable=SC2016  # they are Markdown's backticks
    printf '```c\nvkrdma_free(0, 1);\n```\n' >wrong.md
    compiles wrong.md >errors 2>&1 && return 1
    grep -q '^wrong.md:2:.*too many arguments' errors
}

rejects_code_that_is_only_c() {
    # shellcheck disable=SC2016  # they are Markdown's backticks
    printf '```c\nVkSubmitInfo submit = {0};\n```\n' >partial.md
    compiles partial.md >errors 2>&1 && return 1
    grep -q '^partial.md:2:' errors
}

# is_offered PAGE: it is installed, and the README links to it.
is_offered() {
    cmp "$1" "$VKRDMA_PREFIX"/share/doc/*/"${1##*/}" </dev/null &&
        grep -qF "](docs/${1##*/})" "$VKRDMA_SRCDIR/README.md"
}

# UCX gives every transport three settings of its own, and prints times in us.
settings_match() {
    vkrdma-run ucx_info -f | grep '^UCX_VK_RDMA_' |
        grep -vE '^UCX_VK_RDMA_(COPY|PEER)_(ALLOC|FAILURE|MAX_NUM_EPS)=' |
        sed 's/000000\.00us$/s/' | sort -u >real || return
    # shellcheck disable=SC2016  # they are Markdown's backticks
    sed -nE 's/^\| `(UCX_VK_RDMA_[A-Z0-9_]+)` \| `([^`]*)` \|.*/\1=\2/p' \
        "$VKRDMA_SRCDIR/docs/configuration.md" | sort | diff -u real -
}

# prose PAGE
# shellcheck disable=SC2016  # they are Markdown's backticks
prose() {
    sed '/^ *```/,/^ *```/d' "$1"
}

# leads_somewhere PAGE TARGET: to a file, and to a heading of it if one is named.
leads_somewhere() {
    local name=${2%%#*} file=$1
    [ -z "$name" ] || file=${1%/*}/$name
    [ -e "$file" ] || return
    [[ $2 != *#* ]] || prose "$file" | sed -nE 's/^#+ (.*)/\L\1/p' |
        tr -cd 'a-z0-9_ \n-' | tr ' ' - | grep -xF -e "${2#*#}" >/dev/null
}

# links_lead_somewhere PAGE
links_lead_somewhere() {
    local target status=0
    while read -r target; do
        [[ $target == *://* ]] || leads_somewhere "$1" "$target" || {
            echo "no such file or heading: $target"
            status=1
        }
    done < <(prose "$1" | grep -oE '\]\([^) ]+\)' | sed 's/^](//; s/)$//')
    return "$status"
}

calls_have_pages() {
    diff <(cat "$VKRDMA_PREFIX"/include/vkrdma*.h | grep -v '^ */\?\*' |
        sed 's|/\*.*||' | grep -oE 'vkrdma_[a-z0-9_]+\(' | tr -d '(' | sort -u) \
        <(basename -s .3 -a "$man"/man3/*.3 | sort)
}

# options_are_in_page TOOL
options_are_in_page() {
    local option options
    options=$("$1" --help | grep -oE -- '--[a-z]+') || return
    for option in $options; do
        sed 's/\\-/-/g' "$man/man1/$1.1" | grep -e "$option" >/dev/null || {
            echo "$option is missing"
            return 1
        }
    done
}

pages_format() {
    ! groff -man -ww -z -Tutf8 "$man"/man[13]/* 2>&1 | grep .
}

for page in "${pages[@]}"; do
    name=${page#"$VKRDMA_SRCDIR"/}
    tap_check "the links of $name lead somewhere" links_lead_somewhere "$page"
    [ "$name" = README.md ] ||
        tap_check "$name is installed and in the README" is_offered "$page"
    if grep -q '^ *```c$' "$page"; then
        check_code "the code of $name compiles as C and C++" compiles "$page"
    fi
done
check_code "wrong code is noticed, at its line" rejects_wrong_code
check_code "code that is valid only as C is noticed" rejects_code_that_is_only_c
tap_check "the table of settings is that of ucx_info -f" settings_match
tap_check "every call has a man page" calls_have_pages
for tool in vkrdma-run vkrdma-info vkrdma-bench; do
    tap_check "$tool's man page has its options" options_are_in_page "$tool"
done
if type -P groff >/dev/null; then
    tap_check "the man pages format without a warning" pages_format
else
    tap_skip "the man pages format without a warning" "groff is not installed"
fi
tap_done
