"""The three ways in which hot loops are compiled. All release the GIL, and are cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: _Function) -> _Function:
    """Compile with strict floating-point arithmetic."""
    return cast(_Function, numba.njit(**_OPTIONS)(function))


def lean(function: _Function) -> _Function:
    """Compile without reference counting, which would take most of the time of a small call.

    The function cannot allocate arrays, so its caller passes in any scratch space.
    """
    return cast(_Function, numba.njit(_nrt=False, **_OPTIONS)(function))


def vectorised(function: _Function) -> _Function:
    """Like `lean`, but with fastmath, so sums may be reordered for SIMD. It must never meet a NaN.

    It is always inlined. Otherwise a process that has just compiled it would call a different copy
    than one that read the cache, and their sums could differ in the last digit.
    """
    flags = {"reassoc", "contract", "nsz", "nnan"}
    return cast(
        _Function,
        numba.njit(_nrt=False, fastmath=flags, forceinline=True, **_OPTIONS)(function),
    )
