"""How our numba kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(views: bool = False, **options: Any) -> Callable[[Function], Function]:
    """Compile on first use, and keep the result on disk if any cache folder is writable.

    Kernels work in arrays that their caller owns, and count no references, which saves time at
    every call. One that passes `views` of those arrays around must count them.
    """
    options = {"nogil": True, "error_model": "numpy", "_nrt": views, **options}

    def decorate(function: Any) -> Any:
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # nowhere to write
            return numba.njit(**options)(function)

    return decorate
