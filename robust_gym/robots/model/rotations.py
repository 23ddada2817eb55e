"""Turns, as quaternions `w, x, y, z` and as matrices."""

import math

import mujoco
import numpy as np

UP = np.array([0.0, 0.0, 1.0])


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


def as_euler(matrices: np.ndarray) -> np.ndarray:
    """`(lanes, 3)`: roll, pitch and yaw, which turn about the fixed x, y and z in that order."""
    roll = np.arctan2(matrices[:, 2, 1], matrices[:, 2, 2])
    pitch = -np.arcsin(matrices[:, 2, 0].clip(-1, 1))
    return np.column_stack([roll, pitch, yaw_of(matrices)])


def from_euler(angles: np.ndarray) -> np.ndarray:
    """`(lanes, 3)`, as `as_euler` gives them, to `(lanes, 4)`."""
    (cr, cp, cy), (sr, sp, sy) = np.cos(angles.T / 2), np.sin(angles.T / 2)
    w, x = cr * cp * cy + sr * sp * sy, sr * cp * cy - cr * sp * sy
    y, z = cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy
    return np.column_stack([w, x, y, z])


def in_order(quats: np.ndarray, order: str) -> np.ndarray:
    """`(lanes, 4)`, with their numbers as in `"xyzw"`."""
    return quats[:, ["wxyz".index(letter) for letter in order]]


def yaw_of(matrices: np.ndarray) -> np.ndarray:
    return np.arctan2(matrices[..., 1, 0], matrices[..., 0, 0])


def yaw_between(wanted: np.ndarray, given: np.ndarray) -> np.ndarray:
    """The turn about z that brings the axes `given` nearest to `wanted`, even on their side."""
    turn = wanted @ given.swapaxes(-1, -2)
    return np.arctan2(turn[:, 1, 0] - turn[:, 0, 1], turn[:, 0, 0] + turn[:, 1, 1])


def turned(points: np.ndarray, yaws: np.ndarray) -> np.ndarray:
    """`(lanes, n, 3)`, or `(n, 3)` for all lanes, turned about z by each lane's yaw."""
    turns = np.zeros((len(yaws), 3, 3))
    turns[:, 0, 0] = turns[:, 1, 1] = np.cos(yaws)
    turns[:, 0, 1] = np.sin(yaws)
    turns[:, 1, 0], turns[:, 2, 2] = -turns[:, 0, 1], 1
    return points @ turns


def angle_between(matrices: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Of the turn from each to the other, rad, `(lanes,)`."""
    return np.arccos((((matrices * others).sum(axis=(1, 2)) - 1) / 2).clip(-1, 1))
