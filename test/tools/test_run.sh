#!/usr/bin/env bash
# vkrdma-run: what it sets, what it keeps and what it refuses.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/tools/expect.sh"

libdir=${VKRDMA_LIBDIR#"$VKRDMA_PREFIX"/}

# copy_prefix DIR: the launcher and the libraries.
copy_prefix() {
    mkdir -p "$1/bin" "$1/$libdir"
    cp "$VKRDMA_PREFIX/bin/vkrdma-run" "$1/bin"
    cp -a "$VKRDMA_LIBDIR"/libvkrdma* "$VKRDMA_LIBDIR/vkrdma" "$1/$libdir"
}

keeps_arguments() {
    # shellcheck disable=SC2016  # they must arrive unexpanded
    local arguments=('a b' '' '$HOME' '*' --cuda --help "it's" $'two\nlines')
    cmp <(printf '<%s>' "${arguments[@]}") \
        <(vkrdma-run printf '<%s>' "${arguments[@]}")
}

# cuda_gives BEFORE AFTER: what --cuda makes of UCX_TLS.
cuda_gives() {
    test "$(UCX_TLS=$1 vkrdma-run --cuda printenv UCX_TLS UCX_VK_RDMA_CUDA)" = \
        "$2"$'\non'
}

nests() {
    cmp <(vkrdma-run --cuda env) <(vkrdma-run --cuda vkrdma-run --cuda env)
}

runs_from_spaces() {
    local prefix="$PWD/a [b] c"
    copy_prefix "$prefix"
    ln -s "$prefix/bin/vkrdma-run" link
    ./link ucx_info -d >devices 2>&1 && grep 'Transport: vk_rdma' devices &&
        ! grep 'cannot be preloaded' devices
}

lists_transport() {
    vkrdma-run ucx_info -d >devices || return
    expect 0 'Component: vk_cpy' 'Component: vk_peer' 'Transport: vk_rdma' -- \
        grep vk_ devices && ! ucx_info -d | grep vk_rdma
}

tap_check "ucx_info -d lists vk_rdma, and only under it" lists_transport
tap_check "arguments arrive intact" keeps_arguments
tap_check "the program's status is passed on" expect 7 -- vkrdma-run sh -c 'exit 7'
tap_check "Open MPI gets its parameters" expect 0 '^ucx$' '^any$' -- \
    vkrdma-run printenv OMPI_MCA_pml OMPI_MCA_osc OMPI_MCA_pml_ucx_devices
tap_check "the user's settings stay" \
    expect 0 '^ob1$' '^libm.so.6(:|$)' '^rocm,ze-device$' '(^|:)/mine$' -- \
    env OMPI_MCA_pml=ob1 LD_PRELOAD=libm.so.6 PYTHONPATH=/mine \
    UCX_MEMTYPE_REG_WHOLE_ALLOC_TYPES=rocm vkrdma-run printenv OMPI_MCA_pml \
    LD_PRELOAD PYTHONPATH UCX_MEMTYPE_REG_WHOLE_ALLOC_TYPES
tap_check "the borrowed type is registered whole" expect 0 '^cuda,rocm$' -- \
    env UCX_VK_RDMA_MEM_TYPE=rocm vkrdma-run \
    printenv UCX_MEMTYPE_REG_WHOLE_ALLOC_TYPES
tap_check "a mistyped type is reported by its own variable" \
    expect 0 'VK_RDMA_MEM_TYPE' -- \
    env UCX_VK_RDMA_MEM_TYPE=rocn vkrdma-run ucx_info -p -u t
tap_check "running it twice changes nothing more" nests
tap_check "it runs through a link, from a path with spaces" runs_from_spaces

for tls in all '' sm,vk_rdma vk_rdma,sm 'sm,\vk_rdma' ^tcp ^vk_rdma2; do
    tap_check "UCX_TLS=$tls is accepted" env UCX_TLS="$tls" vkrdma-run true
done
for tls in sm,self vk_rdma2 sm,vk_rdma:aux ^vk_rdma '^tcp,\vk_rdma'; do
    tap_check "UCX_TLS=$tls is refused" expect 125 'leaves the plugin out' -- \
        env UCX_TLS="$tls" vkrdma-run true
done

tap_check "--cuda narrows all" cuda_gives all ^cuda
tap_check "--cuda extends a negation" cuda_gives ^tcp ^tcp,cuda
tap_check "--cuda shortens a list" \
    cuda_gives 'cuda,sm,\cuda_ipc,vk_rdma,gdr_copy,cuda_copy' sm,vk_rdma

series=$(ucx_info -v | sed -n 's/^# Library version: \([0-9]*\.[0-9]*\).*/\1/p')
copy_prefix several
mkdir "several/$libdir/vkrdma/ucx-1.0" "several/$libdir/vkrdma/ucx-9.9"
copy_prefix other
mv "other/$libdir/vkrdma/ucx-$series" "other/$libdir/vkrdma/ucx-1.0"
copy_prefix co:lon
mkdir -p empty/bin "empty/$libdir"
cp "$VKRDMA_PREFIX/bin/vkrdma-run" empty/bin
tap_check "the program's UCX chooses among modules" \
    expect 0 'Transport: vk_rdma' -- several/bin/vkrdma-run ucx_info -d
tap_check "a UCX with no module is refused by name" \
    expect 125 "no module for UCX $series in .* against the UCX in /" -- \
    other/bin/vkrdma-run ucx_info -d
tap_check "a program without UCX needs no module" other/bin/vkrdma-run true
tap_check "--ucx chooses the module" expect 0 'Transport: vk_rdma' -- \
    other/bin/vkrdma-run --ucx=1.0.3 ucx_info -d
for version in '' 1 1.18x ../1.18; do
    tap_check "--ucx=$version is refused" expect 125 'not a version' -- \
        vkrdma-run --ucx="$version" true
done
tap_check "an incomplete installation is refused" expect 125 'not installed' -- \
    empty/bin/vkrdma-run true
tap_check "a colon in the prefix is refused" expect 125 'search path' -- \
    co:lon/bin/vkrdma-run true
tap_check "no program is refused" expect 125 'no program' -- vkrdma-run --cuda
tap_check "an unknown option is refused" expect 125 --help -- vkrdma-run --cdua true
tap_check "a missing program gives 127" expect 127 "cannot run 'no such'" -- \
    vkrdma-run 'no such'
touch plain
tap_check "also past a file on PATH that cannot be run" \
    expect 127 'no executable file' -- env PATH="$PWD:$PATH" vkrdma-run plain
tap_check "the path of such a file gives 126" \
    expect 126 'Permission denied' -- vkrdma-run ./plain
tap_done
