#!/bin/sh
# Open MPI picks a collective's algorithm by size and rank count. This forces
# each algorithm of those that are given the GPU address itself.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck source=test/tap.sh
. "$VKRDMA_TESTDIR/tap.sh"

# Ranks that cannot tell who has the coll component leave all sizes to Open MPI.
export OMPI_MCA_pmix_base_async_modex=1

rows='@(Bcast|Gather|Scatter|Allgather?(v)|Alltoall?(v))/?(non)blocking'

# Lines of "INDEX VARIABLE"; one algorithm needs exactly two ranks.
ompi_info --param coll all --level 9 --parsable | awk -F: '
    $5 ~ /^coll_(tuned|libnbc)_.*_algorithm$/ && $5 !~ /reduce|scan|barrier/ &&
    $6 == "enumerator" && $8 > 0 && $9 != "two_proc" { print $8, $5 }' >choices

# with_algorithm INDEX: for every collective that has one.
with_algorithm() {
    export OMPI_MCA_coll_tuned_use_dynamic_rules=1
    while read -r index variable; do
        [ "$index" != "$1" ] || export "OMPI_MCA_$variable=$index"
    done <choices
    with-ranks 4 test_calls --brief --types=1 --only="$rows" >out 2>&1 &&
        grep -qx '1\.\.14' out && ! grep -v '^ok \|^1\.\.' out && return
    cat out
    false
}

tap_check 'Open MPI lists its algorithms' test "$(wc -l <choices)" -gt 20
for index in $(seq "$(sort -n choices | sed -n "\$s| .*||p")"); do
    tap_check "algorithm $index" with_algorithm "$index"
done
tap_done
