#!/usr/bin/env bash
# The set-up of contrib/shell recovers, and explains what it cannot do.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

# A PATH with the base tools and no conda.
mkdir bin src
for tool in awk bash cat cc cut dirname env flock grep head mkdir realpath rm \
    sha256sum sleep tail touch; do
    ln -s "$(type -P "$tool")" bin
done

shell() {
    PATH=$PWD/bin VKRDMA_DEPS=$PWD/deps CC=cc UCX_SRC=src OMPI_SRC=src \
        "$VKRDMA_SRCDIR/contrib/shell" --no-build "$@"
}

# refuses PATTERN
refuses() {
    ! shell env >output 2>&1 && grep "$1" output
}

# Logs its verb and prefix, and stops halfway while the file "interrupt" exists.
add_fake_conda() {
    cat >bin/micromamba <<EOF
#!$BASH
echo "\$1 \${4##*/}" >>"$PWD/calls"
[ ! -e "\$4/debris" ] && mkdir -p "\$4" && sleep 0.2 || exit
[ ! -e "$PWD/interrupt" ] || { touch "\$4/debris"; kill -KILL \$\$; }
EOF
    chmod +x bin/micromamba
}

recovers() {
    touch interrupt && refuses 'the full log is' && rm interrupt calls || return
    shell env >/dev/null &
    shell env >/dev/null && wait $! && [ "$(grep -c '^create' calls)" = 4 ]
}

repeats_nothing() {
    rm calls && shell env >/dev/null 2>output && [ ! -e calls ] && [ ! -s output ]
}

passes_the_command_through() {
    # shellcheck disable=SC2016  # the text must reach the command as it is
    shell bash -c 'echo "$PWD|$1|${UCX_SRC-unset}"; exit 7' - 'a  $b;*' >output
    [ $? = 7 ] && [ "$(cat output)" = "$PWD|a  \$b;*|unset" ]
}

tap_check "without conda it names the cure" refuses 'none of micromamba, mamba and conda'
UCX_VERSION=1.2.3 tap_check "an unknown UCX_VERSION is refused" refuses 'Choose one of 1.18.1'
add_fake_conda
tap_check "after an interruption, two at once set up once" recovers
tap_check "a second run is silent and installs nothing" repeats_nothing
tap_check "arguments, directory and status are kept" passes_the_command_through
tap_done
