#!/usr/bin/env bash
# pip installs the Python module into a clean environment, with no network.
# SPDX-License-Identifier: BSD-3-Clause
# shellcheck disable=SC2317  # the cases are called through tap_check
# shellcheck source=test/tools/expect.sh
. "$VKRDMA_SRCDIR/test/tools/expect.sh"

python3 -c 'import mypy, numpy, pip, setuptools, venv' 2>/dev/null ||
    tap_skip_all "needs mypy, numpy, pip, setuptools and venv"
unset PYTHONPATH
export PIP_NO_INDEX=1 PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
version=$(cat "$VKRDMA_SRCDIR/VERSION")

# setuptools writes into the tree that it builds, so it gets a copy.
builds_wheel() {
    mkdir source &&
        tar -C "$VKRDMA_SRCDIR" -ch LICENSE VERSION docs/python.md pyproject.toml \
            src/python | tar -C source -x &&
        python3 -m pip wheel --no-build-isolation --no-deps -w wheels ./source &&
        test -f "wheels/vkrdma-$version-py3-none-any.whl"
}

# The environment has nothing else but NumPy, which no index can supply here.
installs() {
    local from to
    python3 -m venv --without-pip clean &&
        from=$(python3 -c 'import numpy; print(numpy.__path__[0])') &&
        to=$(clean/bin/python -c 'import site; print(site.getsitepackages()[0])') &&
        ln -s "$from"* "$to" &&
        python3 -m pip --python clean/bin/python install wheels/*.whl
}

uses_the_installed_library() {
    expect 0 "^$PWD/clean/.* $version \[7 7 7\]" -- clean/bin/python -c \
        'import vkrdma as v; print(v.__file__, v.version(), v.full(3, 7).to_numpy())'
}

names_a_missing_library() {
    expect 1 'ImportError: .*install vk_rdma' -- \
        env PATH=/nowhere clean/bin/python -c 'import vkrdma'
}

ships_type_hints() {
    echo 'import vkrdma; text: str = vkrdma.empty(3).reshape(1, 3).ndim' >user.py
    expect 1 'expression has type "int"' 'Found 1 error' -- \
        python3 -m mypy --python-executable clean/bin/python user.py
}

tap_check "pip builds a wheel of this version" builds_wheel
tap_check "pip installs it" installs
tap_check "it finds the library by the launcher" uses_the_installed_library
tap_check "a missing library is named" names_a_missing_library
tap_check "mypy sees its type hints" ships_type_hints
tap_done
