"""Telling whether two models hold the same numbers."""

import joblib
import torch as th
from torch.utils._pytree import tree_map_only


def weights(model):
    """A hash of its networks and of all its optimizers."""
    return joblib.hash(tree_map_only(th.Tensor, th.Tensor.tolist, model.get_parameters()))
