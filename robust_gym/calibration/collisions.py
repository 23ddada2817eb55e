"""Whether a machine's links touch each other in some poses."""

from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.calibration.stand import Stand
from robust_gym.robots.io.model_files import read_spec

_GROUND = (mujoco.mjtGeom.mjGEOM_PLANE, mujoco.mjtGeom.mjGEOM_HFIELD)


class Touch(NamedTuple):
    """The first pose in which two bodies touch, and their names."""

    sample: int
    first: str
    second: str


class Shapes:
    """Every collision shape can meet every other, even where the model turns that off for speed.

    Neighbouring links do not count, nor shapes that already overlap at `home`, which is a pose of
    the driven joints. The scene does not count if the base is free, since the stand is not in it.
    """

    def __init__(self, stand: Stand, home: np.ndarray) -> None:
        spec = read_spec(stand.path)
        stand.prepare(spec)
        is_free = any(joint.type == mujoco.mjtJoint.mjJNT_FREE for joint in spec.joints)
        paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
        for geom in spec.geoms:
            collides = geom.contype or geom.conaffinity or geom.name in paired
            geom.contype = geom.conaffinity = int(bool(collides) and geom.type not in _GROUND)
        spec.option.disableflags = 0
        self._model = model = spec.compile()
        self._data = mujoco.MjData(model)
        joints = [model.joint(name) for name in stand.joints]
        self._data.qpos[[joint.qposadr[0] for joint in joints]] = stand.pose
        self._driven = np.array([joint.qposadr[0] for joint in joints[: len(home)]])
        roots = model.body_rootid[[joint.bodyid[0] for joint in joints]]
        is_own = np.isin(model.body_rootid[model.geom_bodyid], roots) | (not is_free)
        self._counts = is_own & (model.geom_contype > 0)
        self._at_home = self._touching(home)

    @property
    def can_touch(self) -> bool:
        return bool(self._counts.sum() > 1)

    def first_touch(self, poses: np.ndarray) -> Touch | None:
        """`poses` is `(samples, driven joints)`."""
        for sample, pose in enumerate(poses):
            if new := self._touching(pose) - self._at_home:
                bodies = self._model.geom_bodyid[list(min(new))]
                first, second = (self._model.body(b).name or f"body {b}" for b in bodies)
                return Touch(sample, first, second)
        return None

    def _touching(self, pose: np.ndarray) -> set[tuple[int, int]]:
        """Pairs of shapes."""
        model, data = self._model, self._data
        data.qpos[self._driven] = pose
        mujoco.mj_kinematics(model, data)
        mujoco.mj_collision(model, data)
        pairs = data.contact.geom[data.contact.dist < 0]
        links = model.body_weldid[model.geom_bodyid[pairs]]
        parents = model.body_weldid[model.body_parentid[links]]
        are_neighbours = (parents == links[:, ::-1]).any(axis=1)
        kept = pairs[self._counts[pairs].all(axis=1) & ~are_neighbours]
        return {(min(pair), max(pair)) for pair in kept.tolist()}
