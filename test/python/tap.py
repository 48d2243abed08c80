# Runs the test_* functions of a script and prints TAP, on one rank or several.
# SPDX-License-Identifier: BSD-3-Clause

from __future__ import annotations

import contextlib
import logging
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any


class Skip(Exception):
    """Ends a case; every rank must raise it alike."""


@contextlib.contextmanager
def raises(kind: type[Exception], pattern: str) -> Iterator[None]:
    try:
        yield
    except kind as error:
        assert re.search(pattern, str(error)), f"unexpected message: {error}"
    else:
        raise AssertionError(f"no {kind.__name__}")


def _verdict(case: Callable[[], None]) -> str:
    try:
        case()
    except Skip as reason:
        return f"ok {{}} # SKIP {reason}"
    except Exception:
        logging.getLogger(__name__).exception("# %s has failed", case.__name__)
        return "not ok {}"
    return "ok {}"


def main(names: Mapping[str, Any], comm: Any = None) -> None:
    """With a communicator, a case passes if it does on every rank."""
    cases = [case for name, case in names.items() if name.startswith("test_")]
    speaks, failed = comm is None or comm.rank == 0, False
    for number, case in enumerate(cases, 1):
        verdict = _verdict(case)
        if comm is not None:
            verdict = min(comm.allgather(verdict))
        failed |= verdict.startswith("not")
        if speaks:
            print(verdict.replace("{}", f"{number} - {case.__name__}", 1), flush=True)
    if speaks:
        print(f"1..{len(cases)}")
    sys.exit(failed)
