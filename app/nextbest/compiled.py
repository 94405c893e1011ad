"""How hot loops are compiled: free of the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS = {"nogil": True, "cache": True, "error_model": "numpy"}


def compiled(function: _Function) -> _Function:
    """Compile with strict floating-point arithmetic."""
    return cast(_Function, numba.njit(**_OPTIONS)(function))


def vectorised(function: _Function) -> _Function:
    """Compile with leave to reorder sums, which SIMD needs. Results still repeat exactly."""
    return cast(
        _Function, numba.njit(fastmath={"reassoc", "contract", "nsz"}, **_OPTIONS)(function)
    )
