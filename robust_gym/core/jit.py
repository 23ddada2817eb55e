"""How our numba kernels are compiled."""

import hashlib
import re
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numba.extending
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature

Function = TypeVar("Function", bound=Callable[..., Any])
intrinsic: Any = numba.extending.intrinsic  # its own type forgets that callers omit the context
# What an intrinsic returns: its signature, and the function that writes its IR.
Intrinsic = tuple[Signature, Callable[..., ir.Value | None]]
_OUR_IMPORTS = re.compile(r"^from (robust_\w+\.[\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def kernel(views: bool = False, **options: Any) -> Callable[[Function], Function]:
    """Compile on first use, and keep the result on disk if any cache folder is writable.

    Kernels work in arrays that their caller owns, and count no references, which saves time at
    every call. One that passes `views` of those arrays around must count them.
    """
    options = {"nogil": True, "error_model": "numpy", "_nrt": views, **options}

    def decorate(function: Any) -> Any:
        # numba names the cache after the function, and watches only the function's own file.
        function.__qualname__ += f"_{_source_digest(function.__module__)}"
        try:
            return numba.njit(cache=True, **options)(function)
        except RuntimeError:  # nowhere to write
            return numba.njit(**options)(function)

    return decorate


@cache
def _source_digest(module: str) -> str:
    """Changes with the source of the module, and of ours that it imports, however indirectly."""
    texts: dict[str, bytes] = {}
    waiting = [module]
    while waiting:
        name = waiting.pop()
        if name not in texts and (path := getattr(sys.modules.get(name), "__file__", None)):
            texts[name] = Path(path).read_bytes()
            for package, names in _OUR_IMPORTS.findall(texts[name].decode(errors="replace")):
                waiting += [package, *(f"{package}.{each}" for each in re.findall(r"\w+", names))]
    return hashlib.sha256(b"".join(texts[name] for name in sorted(texts))).hexdigest()[:8]


@intrinsic
def prefetch(_: Context, array: types.Array, index: types.Integer) -> Intrinsic:
    """Inside a kernel: start loading an item of a 1-D array into the cache, without waiting."""

    def write(
        context: BaseContext, builder: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *map(cgutils.int32_t, (0, 3, 1))])  # read, keep, data

    return numba.void(array, numba.intp), write
