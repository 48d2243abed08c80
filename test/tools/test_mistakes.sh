#!/usr/bin/env bash
# What a newcomer tries first either works, or says what to do.
# VKRDMA_TEST_STARTS is how often four ranks start on a new machine (default 3).
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/tools/expect.sh"

ulimit -c 0
library=$VKRDMA_LIBDIR/libvkrdma.so.0
segv=139

# crashes_after PATTERN COMMAND...: with one line of ours.
crashes_after() {
    expect $segv "^vk_rdma: the CPU has touched a Vulkan address.*$1" -- "${@:2}" &&
        [ "$(grep -ac '^vk_rdma: ' output)" = 1 ]
}

# quietly PATTERN COMMAND...
quietly() {
    expect 0 "$1" -- "${@:2}" && ! grep -aE 'UCX +(WARN|ERROR)|PMIx' output
}

# mpi_check NAME PROGRAM COMMAND...
mpi_check() {
    if [ -e "$VKRDMA_LIBDIR/libvkrdma_mpi.so.0" ] && type -P "$2" >/dev/null; then
        tap_check "$1" "${@:3}"
    else
        tap_skip "$1" "$2 or the MPI wrappers were left out of this build"
    fi
}

# spawns CALL [PROGRAM [DIRECTORY]]
spawns() {
    expect 0 'parent has the sum' 'child has the sum' -- \
        mpirun -n 1 vkrdma-run unlinked "$library" "$@"
}

# cannot_spawn CALL PROGRAM: the call returns an error.
cannot_spawn() {
    mpirun -n 1 vkrdma-run unlinked "$library" "$@" 2>&1 |
        tr -d '\0' | tee output
    grep -aq 'false: MPI_Comm_spawn' output
}

# as_new_user COMMAND...: one for whom Mesa has made no directory yet.
as_new_user() {
    local user=$((1000000 + $$)) status
    unshare --map-user=$user --map-group=$user env -u XDG_RUNTIME_DIR "$@"
    status=$?
    rmdir "/tmp/xdg-runtime-mesa-$user" 2>/dev/null
    return $status
}

# The ranks wait for each other in MPI_Init, and then list the GPUs.
four_ranks_start_at_once() {
    local i
    for ((i = 0; i < ${VKRDMA_TEST_STARTS:-3}; i++)); do
        expect 0 '^check: *passed' -- as_new_user mpirun -n 4 env \
            LD_PRELOAD=slow_mkdir.so \
            LD_LIBRARY_PATH="$VKRDMA_TESTDIR/tools:${LD_LIBRARY_PATH:-}" \
            vkrdma-run vkrdma-heat --steps=1 || return
    done
}

tap_check "a linked UCP program needs no launcher" quietly '^done' mistakes send
tap_check "a CPU access is explained" crashes_after vkrdma_memcpy mistakes touch
tap_check "a UCP atomic is explained" crashes_after atomics \
    env UCX_TLS=self,vk_rdma mistakes atomic
tap_check "so is a crash with no handler of UCX's" crashes_after vkrdma_memcpy \
    env UCX_ERROR_SIGNALS= mistakes touch
echo UCX_TLS=self >ucx.conf
tap_check "a ucx.conf without the plugin is explained" \
    crashes_after 'ucx.conf.*add vk_rdma' env -u UCX_TLS vkrdma-run mistakes put
tap_check "also where a message gets through" \
    expect 0 'WARN.*ucx.conf.*add vk_rdma' -- env -u UCX_TLS mistakes send
rm ucx.conf
tap_check "a handler from before the first buffer keeps working" \
    expect 0 '^done' -- mistakes handler-before
tap_check "a later handler keeps working" expect 0 '^done' -- mistakes handler-after

mpi_check "a linked MPI program needs no launcher" vkrdma-heat \
    quietly '^check: *passed' mpirun -n 2 vkrdma-heat --steps=4
mpi_check "a library that comes after MPI_Init names the launcher" unlinked \
    expect 0 'WARN.*start the program with vkrdma-run' -- \
    mpirun -n 1 unlinked "$library" alloc
mpi_check "the launcher is quiet without mpirun" vkrdma-heat \
    quietly '^check: *passed' vkrdma-run vkrdma-heat --steps=4

# A file on PATH that cannot be run has the child's name, which makes execvp()
# fail as it does for a directory that the user may not search.
mkdir decoy elsewhere
touch decoy/here
ln -s "$(type -P unlinked)" here
ln -s "$(type -P unlinked)" elsewhere/there
for call in spawn spawn-multiple; do
    mpi_check "the children of $call have the plugin" unlinked spawns "$call"
    PATH=$PWD/decoy:$PATH mpi_check "$call looks in the working directory" \
        unlinked spawns "$call" here
    mpi_check "$call looks in the child's own" unlinked \
        spawns "$call" there "$PWD/elsewhere"
    mpi_check "$call reports a missing program" unlinked \
        cannot_spawn "$call" there
done
mpi_check "spawn reports a file that cannot be run" unlinked \
    cannot_spawn spawn decoy/here

cat >reporter <<'EOF'
#!/bin/sh
echo "the child has CUDA $UCX_VK_RDMA_CUDA, and $VK_INSTANCE_LAYERS"
exec unlinked "$@"
EOF
chmod +x reporter
mpi_check "a child gets its parent's options" unlinked \
    expect 0 'CUDA on, and .*VK_LAYER_VKRDMA_memory' 'child has the sum' -- \
    mpirun -n 1 vkrdma-run --cuda --layer unlinked "$library" spawn ./reporter

if as_new_user true 2>/dev/null; then
    mpi_check "four ranks start at once on a new machine" vkrdma-heat \
        four_ranks_start_at_once
else
    tap_skip "four ranks start at once" "there are no user namespaces here"
fi
tap_done
