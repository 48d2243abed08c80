# shellcheck shell=bash
# Sets up the pinned dependencies and puts them in the environment.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=contrib/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# conda_env DIR SPEC...: create the environment, or update a complete one.
conda_env() {
    local dir=$1 verb=install conda
    shift
    conda=$(type -P micromamba mamba conda | head -n 1)
    [ -n "$conda" ] ||
        die "cannot set up the dependencies: none of micromamba, mamba and" \
            "conda is on PATH. Install one, or build against your own UCX" \
            "(docs/install.md)"
    if ! rm "$dir/.complete" 2>/dev/null; then
        verb=create
        rm -rf "$dir"
    fi
    logged "$dir.log" "installing ${dir##*/} from conda-forge" \
        "$conda" "$verb" --yes --prefix "$dir" --override-channels \
        --channel conda-forge "$@" && touch "$dir/.complete"
}

# Print each NAME=VERSION=BUILD, without the build unless it is for this machine.
for_machine() {
    [ "$machine" = x86_64 ] || set -- "${@%=*}"
    printf '%s\n' "$@"
}

has_sha256() {
    [ -f "$1" ] && [ "$(sha256sum <"$1")" = "$2  -" ]
}

# fetch_url URL SHA256 FILE
fetch_url() {
    if type -P curl >/dev/null; then
        curl -fsSL --connect-timeout 10 -o "$3" "$1"
    else
        wget -q --tries=1 --connect-timeout=10 -O "$3" "$1"
    fi && has_sha256 "$3" "$2"
}

# Print the Debian mirror that this machine's apt uses, if there is one.
debian_mirror() {
    # shellcheck disable=SC2016  # apt expands these
    apt-get indextargets --no-release-info \
        --format '$(RELEASE) $(REPO_URI)' 2>/dev/null |
        awk '$1 ~ /^(bullseye|bookworm|trixie|forky|(old)?stable|testing|unstable|sid)$/ {
                 print $2; exit
             }'
}

# fetch_debian NAME FILE: apt's helper obeys the machine's proxy settings.
fetch_debian() {
    local sum path mirror
    read -r sum path < <(pin debian "$1") || return
    mirror=${VKRDMA_DEBIAN_MIRROR:-$(debian_mirror)}
    [ -n "$mirror" ] || return
    rm -f "$2"
    if [ -x /usr/lib/apt/apt-helper ]; then
        /usr/lib/apt/apt-helper download-file "${mirror%/}/$path" "$2" &&
            has_sha256 "$2" "$sum"
    else
        fetch_url "${mirror%/}/$path" "$sum" "$2"
    fi
}

# fetch_ucx_source DIR SHA256: leaves no DIR if the source cannot be had.
fetch_ucx_source() {
    local dir=$1 name=ucx-$ucx_version
    local site=https://github.com/openucx/ucx/releases/download
    rm -rf "$dir"
    if {
        fetch_url "$site/v$ucx_version/$name.tar.gz" "$2" "$dir.tar" ||
            fetch_debian "$name" "$dir.tar"
    } >"$dir.log" 2>&1; then
        mkdir "$dir" &&
            tar -xf "$dir.tar" -C "$dir" --strip-components=1 --no-same-owner &&
            rm "$dir.tar"
    else
        note "UCX's source cannot be downloaded (see $dir.log), so" \
            "config/ucx-abi stands in for its internal headers"
    fi
}

# fetch_ompi_headers DIR: conda-forge's Open MPI omits the internal headers.
fetch_ompi_headers() {
    local dir=$1
    fetch_debian "${dir##*/}-$machine" "$dir.deb" >"$dir.log" 2>&1 || return
    rm -rf "$dir" && mkdir "$dir" &&
        ar p "$dir.deb" data.tar.xz |
        tar -xJ -C "$dir" --no-same-owner --strip-components=7 \
            "./usr/lib/$machine-linux-gnu/openmpi/include/openmpi" &&
        rm "$dir.deb"
}

# Print an absolute path to directory $1 that the build can use.
plain_alias() {
    local dir link
    dir=$(realpath -ms -- "$1")
    if ! is_plain_path "$dir"; then
        link=$build/alias-$(digest <<<"$dir")
        mkdir -p "$build" && ln -sfn "$dir" "$link" && dir=$link
    fi
    echo "$dir"
}

setup_sources() {
    if [ -n "$ucx_src" ]; then
        [ "$ucx_src" = no ] || ucx_src=$(plain_alias "$ucx_src")
    else
        ucx_src=$deps/src/ucx-$ucx_version
        once "$ucx_src.stamp" "$1" fetch_ucx_source "$ucx_src" "$1" || exit
        [ -d "$ucx_src" ] || ucx_src=no
    fi
    if [ -n "${OMPI_SRC:-}" ]; then
        OMPI_SRC=$(plain_alias "$OMPI_SRC")
    else
        OMPI_SRC=$deps/src/openmpi-5
        once "$OMPI_SRC.stamp" "$(pin debian "openmpi-5-$machine")" \
            fetch_ompi_headers "$OMPI_SRC" || {
            note "cannot download Open MPI's internal headers, so MPI" \
                "collectives on GPU memory are left out. Set" \
                "VKRDMA_DEBIAN_MIRROR or OMPI_SRC (docs/install.md)"
            OMPI_SRC=
        }
    fi
    export VKRDMA_UCX_VERSION=$ucx_version VKRDMA_UCX_SRC=$ucx_src OMPI_SRC
}

# setup_mpich UCX: it cannot share an environment with Open MPI.
setup_mpich() {
    local specs mpich
    read -r mpich < <(pin mpich "$ucx_version")
    mapfile -t specs < <(for_machine "$1" "mpich=$mpich")
    export MPICH_PREFIX=$deps/mpich-$ucx_version
    once "$MPICH_PREFIX.stamp" "$MPICH_PREFIX ${specs[*]}" \
        conda_env "$MPICH_PREFIX" "${specs[@]}" || {
        note "cannot install MPICH, so its support is left out"
        unset MPICH_PREFIX
    }
}

# fetch_ggml SPEC...: only an example needs it, and not every platform has it.
fetch_ggml() {
    rm -rf "$deps/ggml"
    conda_env "$deps/ggml" --no-deps "$@" 2>/dev/null ||
        note "ggml cannot be installed (see $deps/ggml.log), so its example" \
            "is left out"
}

setup_dependencies() {
    local ucx ucx_build ompi sum specs
    read -r ucx_build ompi sum < <(pin ucx "$ucx_version") ||
        die "UCX_VERSION=$ucx_version is not pinned. Choose one of" \
            "$(pins ucx | awk '{ printf "%s, ", $1 }')or build against your" \
            "own UCX (docs/install.md)"
    ucx=ucx=$ucx_version=$ucx_build
    [[ $machine == x86_64 || $machine == aarch64 ]] ||
        die "the dependencies are not pinned for $machine: build against" \
            "your own UCX (docs/install.md)"
    type -P "${CC:-cc}" >/dev/null ||
        die "no C compiler: install gcc or clang, or set CC"

    # An environment holds its own path, so a moved one is made again.
    mapfile -t specs < <(pins tools)
    once "$tools.stamp" "$tools ${specs[*]}" \
        conda_env "$tools" "${specs[@]}" || exit
    mapfile -t specs < <(pins runtime)
    mapfile -t -O ${#specs[@]} specs < <(for_machine "$ucx" "openmpi=$ompi")
    once "$runtime.stamp" "$runtime ${specs[*]}" \
        conda_env "$runtime" "${specs[@]}" || exit
    setup_mpich "$ucx"
    setup_sources "$sum"
    mapfile -t specs < <(pins ggml)
    once "$deps/ggml.stamp" "$deps ${specs[*]}" fetch_ggml "${specs[@]}" || exit
}

# Lavapipe is the only driver without a GPU, and the fallback beside one.
export_vulkan_driver() {
    local lavapipe=$tools/share/vulkan/icd.d/lvp_icd.$machine.json
    if [ -n "${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-}" ]; then
        return
    elif compgen -G '/dev/dri/renderD*' >/dev/null || [ -e /dev/nvidiactl ]; then
        export VK_ADD_DRIVER_FILES=$lavapipe
    else
        export VK_DRIVER_FILES=$lavapipe
    fi
}

# prepend VARIABLE DIR: a nested contrib/shell does not make the list grow.
prepend() {
    local rest=:${!1:-}:
    rest=${rest//":$2:"/:}
    rest=${rest#:}
    rest=${rest%:}
    export "$1=$2${rest:+:$rest}"
}

export_environment() {
    prepend PATH "$tools/bin"
    prepend PATH "$runtime/bin"
    prepend PATH "$prefix/bin"
    prepend PKG_CONFIG_PATH "$runtime/lib/pkgconfig"
    prepend PKG_CONFIG_PATH "$prefix/lib/pkgconfig"
    prepend CMAKE_PREFIX_PATH "$runtime"
    prepend CMAKE_PREFIX_PATH "$prefix"
    prepend PYTHONPATH "$prefix/lib/vkrdma/python"
    prepend ACLOCAL_PATH "$tools/share/aclocal"
    prepend VK_ADD_LAYER_PATH "$runtime/share/vulkan/explicit_layer.d"
    export_vulkan_driver
    export VKRDMA_PREFIX=$prefix VKRDMA_SRCDIR=$root VKRDMA_BUILDDIR=$variant/obj
    export GGML_PREFIX=${GGML_PREFIX:-$deps/ggml}
    export CUDA_INCLUDE=$tools/targets/$cuda_target/include
    export OMPI_CC=${OMPI_CC:-${CC:-cc}} OMPI_CXX=${OMPI_CXX:-${CXX:-c++}}
    export MPICH_CC=${MPICH_CC:-${CC:-cc}} OMPI_FC=${OMPI_FC:-${FC:-gfortran}}
    : "${PRTE_MCA_rmaps_default_mapping_policy:=:oversubscribe}"
    export PRTE_MCA_rmaps_default_mapping_policy
    if [[ ${VKRDMA_SANITIZE:-} == *thread* ]]; then
        # ThreadSanitizer survives neither UCX's patching of libc's code, nor
        # its malloc, nor PMIx's shared memory at a fixed address.
        export UCX_MEM_MMAP_HOOK_MODE=reloc PMIX_MCA_gds=hash
        export UCX_MEM_MALLOC_HOOKS=n UCX_MEM_MALLOC_RELOC=n
    fi
    if [ "$EUID" -eq 0 ]; then
        export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
    fi
}
