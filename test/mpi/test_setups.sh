#!/bin/sh
# Jobs with other components of Open MPI than vkrdma-run selects, or with ranks
# that lack a part of the plugin.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

export UCX_NET_DEVICES=lo UCC_TLS=ucp,self
export ASAN_OPTIONS="${ASAN_OPTIONS:-}:detect_leaks=0"
export OMPI_MCA_opal_common_ucx_progress_iterations=1

ucc='OMPI_MCA_coll_ucc_enable=1 OMPI_MCA_coll_ucc_priority=100'

# UCC hangs in the non-blocking forms of the last four, on host buffers too.
movers='@(Bcast|Allreduce|Gatherv|Scatterv|Allgatherv|Alltoall[vw])/*'
movers="@($movers|@(Gather|Scatter|Allgather|Alltoall)/blocking)"

# passes COMMAND...: it runs some cases, and all pass.
passes() {
    timeout 60 "$@" >out 2>&1 && grep -q '^ok 1 ' out && return
    tail -n 20 out
    false
}

# one CASE [VARIABLE=VALUE...]
one() {
    name=$1
    shift
    passes env "$@" mpirun -n 2 vkrdma-run test_setups --only="$name"
}

# A job's settings are the same on all ranks, so these go to both.
mixed() {
    passes env "$@" mpirun -n 1 vkrdma-run test_setups --only=mixed : \
        -n 1 env OMPI_MCA_accelerator=null vkrdma-run test_setups --only=mixed
}

# beside VARIABLE=VALUE: the second rank has it, and host memory.
beside() {
    only='--only=@(many|an_unrelated|ranks_may|calls_may)*'
    passes mpirun -n 1 vkrdma-run test_collectives "$only" : \
        -n 1 env "$1" vkrdma-run test_collectives "$only" --host
}

collectives() {
    passes env "$@" mpirun -n 2 vkrdma-run test_collectives \
        --only='@(an_unrelated|calls_may)*'
}

lost_data_ends_the_job() {
    ! one freed_request_and_buffer >/dev/null &&
        grep -q 'MPI_Irecv whose request was freed cannot be written' out
}

ucc_works() {
    # shellcheck disable=SC2086
    passes env $ucc OMPI_MCA_coll_ucc_verbose=3 mpirun -n 2 vkrdma-run \
        test_calls --host --types=1 --only=Bcast/blocking >/dev/null &&
        grep -q 'running ucc bcast' out
}

ucc_is_given_host_copies() {
    # shellcheck disable=SC2086
    passes env $ucc mpirun -n 2 vkrdma-run \
        test_calls --brief --types=1 --only="$movers"
}

# Each rank reads the file itself, as it reads the site's under srun.
ucc_of_the_site_is_off() {
    printf 'coll_ucc_enable = 1\ncoll_ucc_priority = 100\n' >site.conf
    passes mpirun -n 2 env OMPI_MCA_mca_base_param_files="$PWD/site.conf" \
        vkrdma-run test_setups --only=zero_copy_collective
}

# switches COMMAND...: the values that it leaves for HCOLL and UCC.
switches() {
    # shellcheck disable=SC2016
    "$@" sh -c 'echo "$OMPI_MCA_coll_hcoll_enable,$OMPI_MCA_coll_ucc_enable"'
}

the_launcher_turns_both_off() {
    [ "$(switches vkrdma-run)" = 0,0 ] &&
        [ "$(switches env OMPI_MCA_coll_hcoll_enable=1 vkrdma-run)" = 1,0 ]
}

# Ranks that disagree on these components wait for each other in MPI_Init.
but_not_beside_other_programs() {
    [ "$(switches mpirun -n 1 true : -n 1 vkrdma-run)" = , ]
}

tap_check 'a window is made with a rank that has no wrappers' mixed
tap_check 'and where ranks learn of each other late' \
    mixed OMPI_MCA_pmix_base_async_modex=1
tap_check 'large collectives work with a rank that has no components' \
    beside OMPI_MCA_accelerator=null
tap_check 'and with one that has left out the coll component' \
    beside OMPI_MCA_coll=^vkrdma
tap_check 'and with one that has never had GPU memory' beside UNUSED=1
tap_check 'and where ranks cannot tell who has it' \
    collectives OMPI_MCA_pmix_base_async_modex=1
tap_check 'a list of coll components gains ours' \
    collectives OMPI_MCA_coll=basic,libnbc,self
tap_check 'another osc gets host copies, and no GPU window' \
    one other_osc OMPI_MCA_osc=sm
tap_check 'a pin that mremap() could outdate unseen is not used' \
    one unreported_remap OMPI_MCA_accelerator=null UCX_VK_RDMA_ENGINES=queue
tap_check 'with the component, pins are kept' \
    one reported_remap UCX_VK_RDMA_ENGINES=queue
tap_check 'the module is told that all ranks have it' one all_ranks_vouched_for
tap_check 'a freed receive into a freed buffer ends the job' \
    lost_data_ends_the_job
tap_check 'MPI_Finalize leaves an active collective alone' \
    one collective_left_active UCX_VK_RDMA_PEER=n
tap_check 'the launcher turns HCOLL and UCC off' the_launcher_turns_both_off
tap_check 'but not in a job of several programs' but_not_beside_other_programs
tap_check 'HCOLL is given host copies' one hcoll OMPI_MCA_coll_hcoll_enable=1
if ucc_works; then
    tap_check 'UCC is given host copies' ucc_is_given_host_copies
    tap_check "a site's UCC leaves collectives zero-copy" ucc_of_the_site_is_off
else
    tap_skip 'UCC' 'this Open MPI has no UCC that runs'
fi
tap_done
