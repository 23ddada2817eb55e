"""A floor, for a model of a robot alone."""

import mujoco
import numpy as np

from robust_gym.robots.io.decoration import collides, is_fixed, paired_geoms, sensed

FLOOR = "floor"
_Geom = mujoco.mjtGeom
_DOWN = np.array([0.0, 0.0, -1.0])


def has_floor(spec: mujoco.MjSpec) -> bool:
    """A plane or a height field that collides, or any other such shape under the robot."""
    paired = paired_geoms(spec)
    solid = [g for g in spec.geoms if is_fixed(g.parent) and (collides(g) or g.name in paired)]
    if any(geom.type in (_Geom.mjGEOM_PLANE, _Geom.mjGEOM_HFIELD) for geom in solid):
        return True
    if not solid or _absent_geoms(spec):
        return False
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    base = data.xpos[model.jnt_bodyid[0]] if model.njnt else np.zeros(3)
    return any(_is_under(base, model, data, geom.id) for geom in solid)


def _is_under(point: np.ndarray, model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> bool:
    frame, (centre, size) = data.geom_xmat[geom], model.geom_aabb[geom].reshape(2, 3)
    centre = data.geom_xpos[geom] + frame.reshape(3, 3) @ centre
    return bool(mujoco.mju_rayGeom(centre, frame, size, point, _DOWN, _Geom.mjGEOM_BOX) >= 0)


def _absent_geoms(spec: mujoco.MjSpec) -> list[str]:
    """A robot's pairs and sensors may name the floor of a scene that would include it."""
    named = paired_geoms(spec) | sensed(spec, mujoco.mjtObj.mjOBJ_GEOM)
    return sorted(named - {geom.name for geom in spec.geoms} - {""})


def add_floor(spec: mujoco.MjSpec) -> None:
    """It meets each geom that collides with anything. If none does, it meets every plain shape."""
    moving = [geom for geom in spec.geoms if not is_fixed(geom.parent)]
    name = next(iter(_absent_geoms(spec)), FLOOR if spec.geom(FLOOR) is None else f"our {FLOOR}")
    if name not in paired_geoms(spec) and not any(map(collides, moving)):
        for geom in moving:
            geom.conaffinity = int(geom.type != _Geom.mjGEOM_MESH)
    spec.worldbody.add_geom(
        default=mujoco.MjSpec().default,  # not the model's, which describes the robot's geoms
        name=name,
        type=_Geom.mjGEOM_PLANE,
        size=[0, 0, 0.05],
        contype=int(np.bitwise_or.reduce([0, *(geom.conaffinity for geom in moving)])),
        conaffinity=int(np.bitwise_or.reduce([0, *(geom.contype for geom in moving)])),
    )
