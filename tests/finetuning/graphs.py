"""Small ONNX graphs, in the forms that trainers write."""

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

INPUTS, UNITS, ACTIONS = 5, 7, 3
node = helper.make_node


def graph(nodes, stored, shapes=((1, INPUTS), (1, ACTIONS)), opset=17, types=("f4", "f4")):
    """From `obs` to `actions`."""
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), shape)
        for name, kind, shape in zip(("obs", "actions"), types, shapes, strict=True)
    ]
    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in stored.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "policy", ports[:1], ports[1:], tensors),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=9,
    )
    helper.set_model_props(model, {"joint_names": "hip,knee,ankle"})
    return model


def weights(outputs=ACTIONS, transposed=True):
    rng = np.random.default_rng(0)
    shapes = {"w0": (INPUTS, UNITS), "b0": (UNITS,), "w1": (UNITS, outputs), "b1": (outputs,)}
    found = {name: rng.normal(0, 0.5, shape).astype("f4") for name, shape in shapes.items()}
    found = {name: each.T.copy() if transposed else each for name, each in found.items()}
    return found | {"mean": rng.normal(size=INPUTS).astype("f4"), "std": np.full(INPUTS, 2, "f4")}


def mlp(activation="Elu", last="actions", first="obs"):
    return [
        node("Sub", [first, "mean"], ["centred"]),
        node("Div", ["centred", "std"], ["scaled"]),
        node("Gemm", ["scaled", "w0", "b0"], ["sums"], transB=1),
        node(activation, ["sums"], ["hidden"]),
        node("Gemm", ["hidden", "w1", "b1"], [last], transB=1),
    ]


def rsl_rl(activation="Elu", opset=11, batch=1):
    return graph(mlp(activation), weights(), ((batch, INPUTS), (batch, ACTIONS)), opset)


def brax():
    """Through tf2onnx: swish, a bias that is an Add, and a head of means and deviations."""
    nodes = [
        node("Sub", ["obs", "mean"], ["centred"]),
        node("Mul", ["centred", "std"], ["scaled"]),
        node("MatMul", ["scaled", "w0"], ["product0"]),
        node("Add", ["product0", "b0"], ["sums"]),
        node("Sigmoid", ["sums"], ["gate"]),
        node("Mul", ["sums", "gate"], ["hidden"]),
        node("MatMul", ["hidden", "w1"], ["product1"]),
        node("Add", ["b1", "product1"], ["head"]),
        node("Split", ["head"], ["means", "deviations"], axis=-1),
        node("Tanh", ["means"], ["actions"]),
    ]
    return graph(nodes, weights(2 * ACTIONS, transposed=False), opset=11)


def hidden_one():
    nodes = [node("Reshape", ["obs", "shape"], ["row"]), *mlp(first="row")]
    stored = weights() | {"shape": np.array([1, INPUTS])}
    return graph(nodes, stored, (("batch", INPUTS), ("batch", ACTIONS)))


def no_batch():
    nodes = [
        node("Unsqueeze", ["obs", "axes"], ["row"]),
        *mlp(first="row", last="head"),
        node("Squeeze", ["head", "axes"], ["actions"]),
    ]
    return graph(nodes, weights() | {"axes": np.array([0])}, ((INPUTS,), (ACTIONS,)))


def in_constants():
    stored = weights().items()
    nodes = [node("Constant", [], [k], value=numpy_helper.from_array(v)) for k, v in stored]
    return graph(nodes + mlp(), {})


def in_doubles():
    stored = {name: each.astype("f8") for name, each in weights().items()}
    return graph(mlp("Tanh"), stored, types=("f8", "f8"))


def clipped(bound=0.5):
    nodes = [*mlp(last="head"), node("Clip", ["head", "low", "high"], ["actions"])]
    return graph(nodes, weights() | {"low": np.float32(-bound), "high": np.float32(bound)})


def chances(kind="Softmax"):
    return graph([*mlp(last="head"), node(kind, ["head"], ["actions"])], weights())


def index():
    nodes = [*mlp(last="head"), node("ArgMax", ["head"], ["actions"], axis=1, keepdims=0)]
    return graph(nodes, weights(), ((1, INPUTS), (1,)), types=("f4", "i8"))


def threshold():
    """It chooses between two actions by the sign of one number."""
    nodes = [
        *mlp(last="head"),
        node("Greater", ["head", "zero"], ["is_second"]),
        node("Cast", ["is_second"], ["actions"], to=TensorProto.INT64),
    ]
    stored = weights(1) | {"zero": np.float32(0)}
    return graph(nodes, stored, ((1, INPUTS), (1, 1)), types=("f4", "i8"))


def outputs_of(path, observations):
    """The file's first output for each, from onnxruntime alone."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    (port,) = session.get_inputs()
    shape = [size if isinstance(size, int) else 1 for size in port.shape]
    kind = "f8" if port.type == "tensor(double)" else "f4"
    batches = [np.broadcast_to(each, shape).astype(kind) for each in observations]
    found = [session.run(None, {port.name: batch})[0] for batch in batches]
    return np.array([np.ravel(each[0] if each.ndim > 1 else each) for each in found])


def stored_in(model):
    nodes = [each for each in model.graph.node if each.op_type == "Constant"]
    tensors = {each.output[0]: each.attribute[0].t for each in nodes}
    tensors |= {each.name: each for each in model.graph.initializer}
    return {name: numpy_helper.to_array(each) for name, each in tensors.items()}


def saved(model, path):
    onnx.save(model, path)
    return path
