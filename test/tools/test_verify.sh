#!/usr/bin/env bash
# vkrdma-info --verify over TCP, where it needs no guest and all is staged.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_TESTDIR/tools/expect.sh"

export OMPI_MCA_btl=self,sm
verify=(vkrdma-info --verify --device=lo --max-size=300K)

# says STATUS PATTERN -- COMMAND...: as expect, with the report on one line.
says() {
    expect "$1" "$2" -- unwrapped "${@:4}"
}

unwrapped() {
    "$@" >report
    local status=$?
    tr -s ' \n' ' ' <report
    return $status
}

# is_exact_and_staged MEMORY RANKS COMMAND...
is_exact_and_staged() {
    "${@:3}" --json >report.json
    [ $? = 1 ] && python3 - "$1" "$2" <<'END'
import json, sys
memory, ranks = sys.argv[1], int(sys.argv[2])
report = json.load(open("report.json"))
assert report["verify"] == "staged", report
assert ranks == 1 or report["peer"]["gpus"][0]["uuid"]
(link,) = [link for link in report["links"] if link["memory"] == memory]
for end in link["ends"]:
    assert (end["device"], end["transport"]) == ("lo", "tcp"), end
    assert "not an RDMA NIC" in end["cause"] and end["cure"] and end["placement"]
    assert end["shader"] or memory != "vulkan"
assert [(flow["operation"], flow["from"]) for flow in link["transfers"]] == [
    (name, end) for name in ("send", "put", "get") for end in range(ranks)]
for flow in link["transfers"]:
    assert (flow["exact_to"], flow["route"]) == (300 << 10, "staged"), flow
    assert flow["staged_bytes"] > 0 and flow["direct_from"] is None, flow
    assert flow["bandwidth"] > 0 and flow["host_bandwidth"] > 0, flow
END
}

lost_bytes_are_reported() {
    local cause='While moving 300 KiB of noise from host to host memory by send, '
    cause+='153600 bytes came out wrong, 0 of them outside the message; byte 153600'
    says 1 "$cause .* cure No GPU memory is involved.* verify: failed" -- \
        with_bad_sends short "${verify[@]}"
}

a_crash_is_reported() {
    says 1 'by send, the process died of signal 9 .* cure .* verify: failed' -- \
        with_bad_sends crash "${verify[@]}"
}

a_hang_is_reported() {
    says 1 'While moving .* the process hung for 8 s.* cure .* verify: failed' -- \
        with_bad_sends hang "${verify[@]}" --timeout=8
}

a_failed_start_is_reported() {
    says 1 'While connecting through lo, .* The log says: no active messages' -- \
        env UCX_TLS=sm,vk_rdma "${verify[@]}" &&
        says 1 'While starting under vkrdma-run, .* verify: failed' -- \
            env UCX_TLS=tcp "${verify[@]}"
}

# That of the copy which a NIC makes without UCX.
the_guard_outlives_its_call() {
    expect 0 '^it returned; it returned$' -- guarded 0 &&
        expect 0 '^it crashed; it was not tried' -- guarded "$(kill -l SEGV)" &&
        expect 0 '^it hung; it was not tried' -- guarded -1
}

bad_options_are_named() {
    local option
    for option in --max-size={255K,65M,big} --timeout={0,1x,} --device={,a\,b}; do
        expect 2 "^vkrdma-info: $option: " -- vkrdma-info --verify "$option" ||
            return
    done
    expect 1 'none0: this node has no such' -- "${verify[@]}" --device=none0 &&
        expect 2 'max-size needs --verify' -- vkrdma-info --max-size=1M &&
        expect 2 "own use" -- vkrdma-info --end-of-link &&
        expect 2 'cannot start Open MPI' -- env PMI_SIZE=2 "${verify[@]}"
}

mpi_is_loaded_only_under_mpirun() {
    LD_DEBUG=files UCX_TLS=sm,vk_rdma vkrdma-info --verify >report 2>trace
    grep -q 'calling init: .*/libvkrdma' trace &&
        ! grep 'calling init: .*/libmpi' trace
}

# The first rank must not wait for its time limit, which is far too long.
a_crash_of_one_rank_ends_both() {
    says 1 'cause, rank 1 While moving .* signal 9 .* verify: failed' -- \
        with_bad_sends crash mpirun --mca pml ob1 \
        -n 1 env -u BAD_SEND "${verify[@]}" --timeout=9999 : -n 1 "${verify[@]}"
}

a_rank_with_no_nic_is_named() {
    says 1 'Not tried: rank 1 has no RDMA NIC .* verify: nothing to verify' -- \
        mpirun -n 1 "${verify[@]}" : -n 1 vkrdma-info --verify
}

three_ranks_are_refused() {
    expect 2 'joins two ranks, not 3' -- mpirun -n 3 "${verify[@]}"
}

tap_check "Vulkan memory is exact, and staged" \
    is_exact_and_staged vulkan 1 "${verify[@]}"
if [ -x "$VKRDMA_TESTDIR/doubles/with-cuda" ]; then
    tap_check "so is CUDA memory, under vkrdma-run" is_exact_and_staged \
        cuda-malloc 1 "$VKRDMA_TESTDIR/doubles/with-cuda" vkrdma-run "${verify[@]}"
else
    tap_skip "so is CUDA memory, under vkrdma-run" "this build has no CUDA"
fi
for name in lost_bytes_are_reported a_crash_is_reported a_hang_is_reported \
    a_failed_start_is_reported the_guard_outlives_its_call \
    bad_options_are_named mpi_is_loaded_only_under_mpirun; do
    tap_check $name $name
done
if [ -e "$VKRDMA_LIBDIR/vkrdma/vkrdma_info_mpi.so" ]; then
    tap_check "two ranks try both directions" \
        is_exact_and_staged vulkan 2 mpirun -n 2 vkrdma-run "${verify[@]}"
    for name in a_crash_of_one_rank_ends_both a_rank_with_no_nic_is_named \
        three_ranks_are_refused; do
        tap_check $name $name
    done
else
    tap_skip "two ranks" "this build has no MPI"
fi
tap_done
