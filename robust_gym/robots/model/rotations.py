"""Turns, as quaternions `w, x, y, z` and as matrices."""

import math

import mujoco
import numpy as np


def about(axis: np.ndarray, angle: float) -> np.ndarray:
    return np.array([math.cos(angle / 2), *(math.sin(angle / 2) * axis)])


def as_matrix(quat: np.ndarray) -> np.ndarray:
    matrix = np.zeros((3, 3))
    mujoco.mju_quat2Mat(matrix.reshape(9), quat)
    return matrix


# Each entry of a matrix is a sum of products of two of its quaternion's numbers.
_UNITS = np.eye(4)
_OF_PRODUCTS = np.array(
    [(as_matrix(a + b) - as_matrix(a) - as_matrix(b)).ravel() / 2 for a in _UNITS for b in _UNITS]
)


def as_matrices(quats: np.ndarray) -> np.ndarray:
    """`(lanes, 4)` to `(lanes, 3, 3)`. Each is a product of its own, so none feels the others."""
    products = quats[:, :, None] * quats[:, None, :]
    return (products.reshape(-1, 1, 16) @ _OF_PRODUCTS).reshape(-1, 3, 3)
