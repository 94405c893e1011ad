"""How hot loops are compiled: free of the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: _Function) -> _Function:
    """Compile with strict floating-point arithmetic."""
    return cast(_Function, numba.njit(**_OPTIONS)(function))


def lean(function: _Function) -> _Function:
    """Compile without reference counting, which dominates small calls. It may not allocate."""
    return cast(_Function, numba.njit(_nrt=False, **_OPTIONS)(function))


def vectorised(function: _Function) -> _Function:
    """Lean, and with leave to reorder sums, which SIMD needs. It must never meet a NaN.

    It is always inlined. Else a process that had just compiled it would call another copy than one
    that read the cache, with its sums in another order, and the two would differ in the last digit.
    """
    liberties = {"reassoc", "contract", "nsz", "nnan"}
    return cast(
        _Function,
        numba.njit(_nrt=False, fastmath=liberties, forceinline=True, **_OPTIONS)(function),
    )
