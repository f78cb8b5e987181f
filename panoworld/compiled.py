"""Inner loops compiled by numba, and kept on disk for the next process."""

from collections.abc import Callable
from typing import Any, cast

import numba


def compiled[Kernel: Callable[..., Any]](kernel: Kernel) -> Kernel:
    return cast(Kernel, numba.njit(cache=True, fastmath=True, error_model="numpy")(kernel))


def inlined[Kernel: Callable[..., Any]](kernel: Kernel) -> Kernel:
    """For a step within a compiled loop, which vectorises only if it makes no calls.

    A call to another `compiled` kernel may also round differently once it is loaded from the disk.
    """
    return cast(Kernel, numba.njit(fastmath=True, error_model="numpy", forceinline=True)(kernel))
