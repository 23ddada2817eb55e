"""Products of small float32 matrices, in tiles that stay in vector registers.

They beat BLAS as measured at these sizes, add the bias and ReLU on the way, and start no threads.
numba cannot hold a tile in registers by itself, so the innermost loops are written in LLVM's IR.
Rows along the batch are contiguous, and a multiple of `LANES` long. A tile that would pass the last
row repeats that row.
"""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.base import BaseContext
from numba.core.typing import Context, Signature

from robust_gym.core.jit import Intrinsic, intrinsic, kernel

# A tile is 4 x ACROSS vectors: half of the registers, on AVX-512 and on anything else.
LANES, ACROSS = (16, 4) if binding.get_host_cpu_features().get("avx512f") else (8, 2)
DOWN = 4
VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Writer:
    """Emits IR about the arrays that an intrinsic was called with."""

    def __init__(
        self,
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        args: Sequence[ir.Value],
    ) -> None:
        self.context, self.builder = context, builder
        self.arrays = [
            (kind, context.make_array(kind)(context, builder, value))
            for kind, value in zip(signature.args, args, strict=True)
            if isinstance(kind, types.Array)
        ]

    def size(self, array: int, axis: int) -> ir.Value:
        return self.builder.extract_value(self.arrays[array][1].shape, axis)

    def rows(self, array: int, first: ir.Value, count: int) -> list[ir.Value]:
        b = self.builder
        last = b.sub(self.size(array, 0), first.type(1))
        wanted = [b.add(first, first.type(offset)) for offset in range(count)]
        return [b.select(b.icmp_signed("<", row, last), row, last) for row in wanted]

    def at(self, array: int, *index: ir.Value) -> ir.Value:
        return cgutils.get_item_pointer(self.context, self.builder, *self.arrays[array], index)

    def vector_at(self, array: int, *index: ir.Value) -> ir.Value:
        return self.builder.bitcast(self.at(array, *index), VECTOR.as_pointer())

    def shuffle(self, first: ir.Value, second: ir.Value, lanes: Iterable[int]) -> ir.Value:
        mask = ir.VectorType(ir.IntType(32), LANES)(list(lanes))
        return self.builder.shuffle_vector(first, second, mask)

    def splat(self, number: ir.Value) -> ir.Value:
        vector = self.builder.insert_element(VECTOR(None), number, ir.IntType(32)(0))
        return self.shuffle(vector, vector, [0] * LANES)

    def sum_of_products(
        self, depth: ir.Value, count: int, factors: Callable[[ir.Value], Sequence[list[ir.Value]]]
    ) -> list[ir.Value]:
        """For each `x` and `y` of `factors(k)`, the sum of `x * y` over `k < depth`."""
        b = self.builder
        totals = [cgutils.alloca_once_value(b, VECTOR(None)) for _ in range(count)]
        with cgutils.for_range(b, depth) as loop:
            xs, ys = factors(loop.index)
            for total, (x, y) in zip(totals, [(x, y) for x in xs for y in ys], strict=True):
                product = b.fmul(x, y, flags=["contract"])
                b.store(b.fadd(b.load(total), product, flags=["contract"]), total)
        return [b.load(total) for total in totals]


def _product_tile(across: int) -> Callable[..., None]:
    @intrinsic
    def tile(
        _: Context,
        a: types.Array,
        x: types.Type,
        out: types.Array,
        bias: types.Type,
        lowest: types.Float,
        row: types.Integer,
        column: types.Integer,
    ) -> Intrinsic:
        def write(
            context: BaseContext, b: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
        ) -> None:
            w, (floor, top, left) = _Writer(context, b, signature, args), args[-3:]
            rows = w.rows(0, top, DOWN)
            columns = [b.add(left, left.type(LANES * step)) for step in range(across)]

            def factors(k: ir.Value) -> tuple[list[ir.Value], list[ir.Value]]:
                weights = [w.splat(b.load(w.at(0, i, k))) for i in rows]
                return weights, [b.load(w.vector_at(1, k, j), align=4) for j in columns]

            sums = w.sum_of_products(w.size(0, 1), DOWN * across, factors)
            for value, (i, j) in zip(sums, [(i, j) for i in rows for j in columns], strict=True):
                if bias != types.none:
                    value = b.fadd(value, w.splat(b.load(w.at(3, i))))
                    value = b.select(
                        b.fcmp_ordered("<", value, w.splat(floor)), w.splat(floor), value
                    )
                b.store(value, w.vector_at(2, i, j), align=4)

        return types.void(a, x, out, bias, types.float32, types.intp, types.intp), write

    return tile


_wide_tile, _narrow_tile = _product_tile(ACROSS), _product_tile(1)


@intrinsic
def _inner_tile(
    _: Context,
    a: types.Array,
    x: types.Type,
    out: types.Array,
    row: types.Integer,
    column: types.Integer,
) -> Intrinsic:
    def write(
        context: BaseContext, b: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> None:
        w, (top, left) = _Writer(context, b, signature, args), args[-2:]
        rows, columns = w.rows(0, top, DOWN), w.rows(1, left, ACROSS)

        def factors(k: ir.Value) -> list[list[ir.Value]]:
            start = b.mul(k, k.type(LANES))
            sides = enumerate((rows, columns))
            return [[b.load(w.vector_at(n, i, start), align=4) for i in side] for n, side in sides]

        sums = w.sum_of_products(b.sdiv(w.size(0, 1), top.type(LANES)), LANES, factors)
        while len(sums) > 1:  # add neighbouring lanes, until one vector holds every total
            sums = [
                b.fadd(*(w.shuffle(*pair, range(odd, 2 * LANES, 2)) for odd in (0, 1)))
                for pair in zip(sums[::2], sums[1::2], strict=True)
            ]
        for lane, (i, j) in enumerate((i, j) for i in rows for j in columns):
            b.store(b.extract_element(sums[0], ir.IntType(32)(lane)), w.at(2, i, j))

    return types.void(a, x, out, types.intp, types.intp), write


@intrinsic
def dot(_: Context, a: types.Array, x: types.Type) -> Intrinsic:
    """Inside a kernel: `a @ x` for padded vectors, or the sum of `a` if `x` is None.

    The order of the additions is fixed. A compiler that may choose it chooses differently for a
    fresh kernel and a cached one, and a seed would then give two runs.
    """

    def write(
        context: BaseContext, b: ir.IRBuilder, signature: Signature, args: Sequence[ir.Value]
    ) -> ir.Value:
        w = _Writer(context, b, signature, args)

        def factors(k: ir.Value) -> list[list[ir.Value]]:
            start = b.mul(k, k.type(LANES))
            sides = [[b.load(w.vector_at(n, start), align=4)] for n in range(len(w.arrays))]
            return sides if len(sides) == 2 else [*sides, [VECTOR([1.0] * LANES)]]

        length = w.size(0, 0)
        (total,) = w.sum_of_products(b.sdiv(length, length.type(LANES)), 1, factors)
        for shift in (LANES >> step for step in range(1, LANES.bit_length())):
            total = b.fadd(total, w.shuffle(total, total, range(shift, shift + LANES)))
        return b.extract_element(total, ir.IntType(32)(0))

    return types.float32(a, x), write


@kernel()
def product(
    a: np.ndarray, x: np.ndarray, out: np.ndarray, bias: np.ndarray | None, lowest: np.float32
) -> None:
    """`out = maximum(a @ x + bias[:, None], lowest)`, or just `a @ x` if `bias` is None."""
    wide = x.shape[1] - x.shape[1] % (LANES * ACROSS)
    for column in range(0, wide, LANES * ACROSS):
        for row in range(0, len(a), DOWN):
            _wide_tile(a, x, out, bias, lowest, row, column)
    for column in range(wide, x.shape[1], LANES):
        for row in range(0, len(a), DOWN):
            _narrow_tile(a, x, out, bias, lowest, row, column)


@kernel()
def inner_products(a: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """`out = a @ x.T`."""
    for row in range(0, len(a), DOWN):
        for column in range(0, len(x), ACROSS):
            _inner_tile(a, x, out, row, column)


def padded(batch_size: int) -> int:
    """How long a row along the batch must be."""
    return -(-batch_size // LANES) * LANES
