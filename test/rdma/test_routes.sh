#!/bin/sh
# Usage: test_routes.sh [--brief]
# MPI's zero-copy calls on each route to a NIC, at 10 and at 400 Gb/s.
# --brief gives each MPI call one placement of its buffers, and a route one rate.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2016  # the guest's shell expands these
fast=FABRIC_GBPS=400
cuda='"$VKRDMA_TESTDIR/doubles/with-cuda" --double mpi-routes --cuda'
[ -x "$VKRDMA_TESTDIR/doubles/with-cuda" ] ||
    cuda='echo "1..0 # SKIP this build has no CUDA"'

if [ "${1:-}" = --brief ]; then
    exec in-guest address "$fast mpi-routes --brief" \
        dmabuf 'mpi-routes --brief' "$cuda --brief"
fi

exec in-guest address mpi-routes "$fast mpi-routes" "$cuda" \
    dmabuf mpi-routes "$fast mpi-routes" "$fast $cuda"
