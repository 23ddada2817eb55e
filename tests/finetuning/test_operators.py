"""Each operator against onnxruntime, on random shapes, numbers and attributes."""

import numpy as np
import onnx
import onnxruntime
import torch as th
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

from robust_agents.finetuning.network import _read
from robust_agents.finetuning.operators import OPERATORS

PLAIN = "Relu Tanh Sigmoid Softplus Softsign Mish Neg Abs Exp Erf Identity HardSigmoid HardSwish"
OF_POSITIVES, OF_PAIRS = "Log Sqrt Reciprocal", "Add Sub Mul Div Min Max Greater Less"
REDUCTIONS = "ReduceMean ReduceSum ReduceMax ReduceMin ReduceL2 ReduceLogSumExp"
OLD, USUAL, NEW = 11, 20, 24  # opsets


def cases(rng):
    """By operator, some of `(inputs, attributes, opset)`."""

    def floats(*shape):
        return rng.normal(0, 2, shape).astype("f4")

    def ints(*values):
        return np.array(values, "i8")

    a, b, c = rng.integers(2, 6, 3).tolist()
    x, axis, alpha = floats(a, b, c), int(rng.integers(-3, 3)), float(rng.uniform(0.1, 2))
    flag, other = rng.integers(2, size=2).tolist()
    size, positive, reach = x.shape[axis], abs(x) + 0.1, rng.integers(-7, 7, 2).tolist()
    gemm = [floats(b, a) if flag else floats(a, b), floats(c, b) if other else floats(b, c)]
    scaling = {"alpha": alpha, "beta": 0.5, "transA": flag, "transB": other}
    statistics = [floats(b), floats(b), floats(b), abs(floats(b))]
    low, high = np.array(-alpha, "f4"), np.array(1, "f4")
    listed = [
        *((name, [x], {}) for name in f"{PLAIN} Elu Selu Celu LeakyRelu Gelu {REDUCTIONS}".split()),
        *((name, [positive], {}) for name in OF_POSITIVES.split()),
        *((name, [x, floats(b, 1)], {}) for name in OF_PAIRS.split()),
        *((name, [x], {"alpha": alpha}) for name in ("Elu", "Selu", "Celu", "LeakyRelu")),
        *((name, [x, ints(axis)], {"keepdims": flag}) for name in REDUCTIONS.split()),
        *((name, [x], {"axis": axis}) for name in ("Softmax", "LogSoftmax", "Flatten")),
        ("ReduceSum", [x], {"noop_with_empty_axes": 1}),
        ("ReduceMean", [x], {"axes": [axis], "keepdims": flag}, OLD),
        ("Gemm", [*gemm, floats(c)], scaling),
        ("Gemm", gemm, scaling),
        ("MatMul", [x, floats(c, a)], {}),
        ("LayerNormalization", [x, floats(c), floats(c)], {"epsilon": alpha}),
        ("LayerNormalization", [x, floats(b, c)], {"axis": 1}),
        ("BatchNormalization", [floats(a, b), *statistics], {"epsilon": alpha, "momentum": 0.9}),
        ("BatchNormalization", [x, *statistics], {}),
        ("Gelu", [x], {"approximate": "tanh"}),
        ("Swish", [x], {"alpha": alpha}, NEW),
        ("Div", [ints(*reach), ints(2, -3)], {}),
        ("Mod", [ints(*reach), ints(2, -3)], {"fmod": flag}),
        ("PRelu", [x, floats(c)], {}),
        ("HardSigmoid", [x], {"alpha": alpha, "beta": 0.3}),
        ("Pow", [positive, floats(c)], {}),
        ("Clip", [x, low, high], {}),
        ("Clip", [x, None, high], {}),
        ("Clip", [x], {"min": -alpha, "max": 1.0}, 10),
        ("Equal", [ints(*reach), ints(reach[0])], {}),
        ("Where", [x > 0, x, floats(c)], {}),
        ("Cast", [x], {"to": onnx.TensorProto.INT64}),
        ("Reshape", [x, ints(0, -1)], {}),
        ("Squeeze", [floats(1, a, 1), ints(-flag)], {}),
        ("Squeeze", [floats(1, a, 1)], {}),
        ("Unsqueeze", [x, ints(-1, flag)], {}),
        ("Unsqueeze", [x], {"axes": [axis]}, OLD),
        ("Transpose", [x], {"perm": rng.permutation(3).tolist()}),
        ("Transpose", [x], {}),
        ("Concat", [x, positive], {"axis": axis}),
        ("Split", [x], {"axis": axis, "num_outputs": 2}),
        ("Split", [x, ints(1, size - 1)], {"axis": axis}),
        ("Split", [x], {"axis": axis, "split": [size - 1, 1]}, OLD),
        ("Slice", [x, ints(reach[0]), ints(reach[1]), ints(axis), ints(1 + flag)], {}),
        ("Slice", [x, ints(0, 1), ints(1, 2**63 - 1)], {}),
        ("Gather", [x, ints(-1, 0)], {"axis": axis}),
        ("Gather", [x, np.array(1)], {"axis": axis}),
        ("Shape", [x], {"start": axis}),
        ("Expand", [floats(b, 1), ints(a, 1, c)], {}),
        ("ConstantOfShape", [ints(a, b)], {"value": numpy_helper.from_array(floats(1))}),
        ("ConstantOfShape", [ints(a)], {}),
    ]
    return [(*case, USUAL)[:4] for case in listed]


def by_onnxruntime(node, inputs, opset):
    stored = [numpy_helper.from_array(x, k) for k, x in zip(node.input, inputs, strict=True) if k]
    outputs = [onnx.ValueInfoProto(name=name) for name in node.output]
    model = helper.make_model(
        helper.make_graph([node], "one", [], outputs, stored),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=9,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {})


def test_every_operator_has_a_case():
    assert {case[0] for case in cases(np.random.default_rng(0))} == set(OPERATORS)


@settings(max_examples=8, phases=[Phase.generate])
@given(st.integers(0, 2**32))
def test_the_operators_give_what_onnxruntime_gives(seed):
    for kind, inputs, attributes, opset in cases(np.random.default_rng(seed)):
        names = ["" if each is None else f"x{index}" for index, each in enumerate(inputs)]
        node = helper.make_node(kind, names, ["y", "z"][: 1 + (kind == "Split")], **attributes)
        tensors = [None if each is None else th.from_numpy(each) for each in inputs]
        found = OPERATORS[kind](*tensors, **_read(node).attributes)
        parts = found if kind == "Split" else [found]
        for ours, theirs in zip(parts, by_onnxruntime(node, inputs, opset), strict=True):
            assert (ours.numpy().dtype, ours.shape) == (theirs.dtype, theirs.shape), node
            assert np.allclose(ours.numpy(), theirs, rtol=1e-4, atol=1e-5), node
