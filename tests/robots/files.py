"""Small files of the kinds that a robot's owner has."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from robust_gym import robots


def write_policy(path, inputs, outputs, metadata=None, weights=0, **saving):
    weights = numpy_helper.from_array(np.full((inputs, outputs), weights, np.float32), "weights")
    graph = helper.make_graph(
        [helper.make_node("MatMul", ["obs", "weights"], ["actions"])],
        "policy",
        [helper.make_tensor_value_info("obs", TensorProto.FLOAT, [1, inputs])],
        [helper.make_tensor_value_info("actions", TensorProto.FLOAT, [1, outputs])],
        [weights],
    )
    network = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(network, metadata or {})
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(network, path, **saving)
    return path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def edited(text, old, new):
    assert old in text
    return text.replace(old, new, 1)


def refusal(source, **given):
    """The one line with which `load` refuses it."""
    with pytest.raises((ValueError, FileNotFoundError)) as caught:
        robots.load(source, **given)
    assert "\n" not in str(caught.value)
    return str(caught.value)
