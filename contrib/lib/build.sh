# shellcheck shell=bash
# Builds the project and its tests, and installs them under build/.
# SPDX-License-Identifier: BSD-3-Clause
#
# The build reads the sources through a tree of links. That keeps generated
# files out of the checkout, which stays free for a ./configure of your own.
# shellcheck source=contrib/lib/deps.sh
. "$(dirname "${BASH_SOURCE[0]}")/deps.sh"

# Print a digest that changes whenever a source file does.
sources_key() {
    list_sources |
        { env -C "$root" xargs -0 stat -c '%n %s %y' 2>/dev/null || true; } |
        digest
}

link_sources() {
    local file
    mkdir -p "$build/source" && cd "$build/source" || return
    find . -xtype l -delete
    while IFS= read -r -d '' file; do
        if [ -e "$root/$file" ] && ! [ "$file" -ef "$root/$file" ]; then
            mkdir -p "$(dirname "$file")" && ln -sf "$root/$file" "$file"
        fi
    done < <(list_sources)
}

# Print a digest of what autoreconf reads, apart from the Makefile.am files,
# which make follows by itself.
autoconf_key() {
    cat "$root"/{VERSION,configure.ac} "$root"/config/m4/*.m4 "$tools.stamp" |
        digest
}

generate() {
    cd "$build/source" &&
        logged "$build/autogen.log" "generating configure" ./autogen.sh
}

configure() {
    rm -rf "$variant/obj" "$prefix" && mkdir "$variant/obj" &&
        cd "$variant/obj" &&
        logged "$variant/configure.log" "configuring for UCX $ucx_version" \
            "$build/source/configure" --prefix="$prefix" --enable-werror \
            --enable-sanitize="${VKRDMA_SANITIZE:-no}"
}

# make_in_build WHAT ARGUMENT...
make_in_build() {
    local what=$1
    shift
    logged "$variant/make.log" "$what" make -s --no-print-directory \
        -C "$variant/obj" -j"$(nproc)" "$@"
}

# Print the top Makefile's directories, but for those under VKRDMA_OMIT's.
directories_to_build() {
    # shellcheck disable=SC2016  # make expands it
    make -s --no-print-directory -C "$variant/obj" list \
        --eval='list: ; @echo $(filter-out $(VKRDMA_OMIT:=%),$(SUBDIRS))'
}

build_product() {
    local dirs dir
    if [ -z "${VKRDMA_OMIT:-}" ]; then
        make_in_build "building" all && make_in_build "installing" install
        return
    fi
    make_in_build "updating the Makefiles" Makefile vkrdma_config.h &&
        dirs=$(directories_to_build) || return
    for dir in $dirs; do
        make_in_build "building $dir" -C "$dir" all &&
            make_in_build "installing $dir" -C "$dir" install || return
    done
}

# build_tests [SUITE...]: all suites unless some are named.
build_tests() {
    make_in_build "building the tests" install-tests ${1:+"SUITES=$*"}
}

# The dependencies, their environment, and a tree with a configure script.
setup_source_tree() {
    setup_dependencies
    export_environment
    source_key=$(sources_key)
    once "$build/source.stamp" "$root $source_key" link_sources &&
        once "$build/autogen.stamp" "$(autoconf_key)" generate || exit
}

# Set up whatever is missing or out of date, and export the environment.
setup() {
    local config_key
    setup_source_tree
    config_key="$(autoconf_key) $root $ucx_src $OMPI_SRC ${CC:-}"
    config_key+=" ${MPICH_PREFIX:-} $(digest <"$runtime.stamp")"
    build_key="$config_key ${VKRDMA_OMIT:-} $source_key"
    once "$variant/configure.stamp" "$config_key" configure &&
        once "$variant/install.stamp" "$build_key" build_product || exit
}

# setup_tests [SUITE...]: after setup.
setup_tests() {
    local suite
    # Installing some suites would remove the others, which may be running.
    has_stamp "$variant/tests.stamp" "$build_key " && return
    # Shared code is always built, and make must not meet a directory twice.
    mapfile -t suite < <(printf '%s\n' "$@" | sort -u |
        sed -E 's/^(common|doubles)$/abi/; /^$/d' | sort -u)
    set -- "${suite[@]}"
    once "$variant/tests.stamp" "$build_key $*" build_tests "$@" || exit
}
