# shellcheck shell=bash
# Downloads Debian's packages, with no root and nothing installed.
# SPDX-License-Identifier: BSD-3-Clause

# private_apt DIR PROGRAM ARGUMENT...: with lists of its own and nothing
# installed, so that it fetches every library that the packages need.
private_apt() {
    "$2" -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1" \
        -o "Dir::State::status=$1/status" \
        -o "Dir::Etc::SourceList=$1/sources.list" \
        -o "Dir::Etc::SourceParts=$1/none" \
        -o "Dir::Etc::PreferencesParts=$1/none" \
        -o Debug::NoLocking=1 -o "APT::Sandbox::User=$(id -un)" "${@:3}"
}

# private_apt_init DIR MIRROR ARCHITECTURES SUITE...: it changes to DIR.
private_apt_init() {
    local key=/usr/share/keyrings/debian-archive-keyring.gpg suite
    mkdir -p "$1"/{lists/partial,archives/partial,none} &&
        cd "$1" && : >status || return
    for suite in "${@:4}"; do
        echo "deb [arch=$3 signed-by=$key] $2 $suite main"
    done >sources.list
}
