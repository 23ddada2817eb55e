"""How our numba kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numba.extending
from llvmlite import ir
from numba.core import cgutils

Function = TypeVar("Function", bound=Callable[..., Any])
intrinsic: Any = numba.extending.intrinsic  # its own type forgets that callers omit the context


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


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Inside a kernel: start loading an item of a 1-D array into the cache, without waiting."""

    def write(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.intp), write
