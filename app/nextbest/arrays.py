"""Names for the array types that pass between the layers."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]
Records = NDArray[Any]
Record = Any
"""One element of an array of records."""
Part = dict[str, Any]
"""A piece of a trained model as it is stored: plain arrays, numbers and text."""

_Array = TypeVar("_Array", bound=NDArray[Any])


def frozen(array: _Array) -> _Array:
    """The array in C order and read-only, so that requests can share it.

    Numba compiles once for each layout and writability; one form means one compilation.
    """
    result: Any = np.ascontiguousarray(array).view()
    result.flags.writeable = False
    return result  # type: ignore[no-any-return]
