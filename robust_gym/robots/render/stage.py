"""A model of a robot that is made to be seen, and is posed as in one moment of an episode."""

import itertools
import math
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.robots.io.description import Description
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.rotations import UP
from robust_gym.robots.terrain import bumps, stairs
from robust_gym.robots.terrain.ground import Tilt
from robust_gym.robots.terrain.stairs import Stairs

_AZIMUTH_DEG, _ELEVATION_DEG = 105.0, -10.0  # from the robot's right, a little ahead
_SHOWN_GROUPS = 3  # as in the viewer. Models keep their collision shapes beyond these.
_SKY, _SQUARE_M, _SOIL = (0.93, 0.95, 0.98), 0.4, (0.8, 0.72, 0.58, 1)
_SUN = np.array([-2.0, -1.0, 2.0])  # from the robot; low, so that bumps have a dark side
_HORIZON = 5  # in distances of the camera from the robot
_TILES = "robust-gym tiles"
_GHOST, _GOAL, _GOAL_M = (0.2, 0.45, 0.9, 0.45), np.array([0.1, 0.7, 0.3, 0.6], np.float32), 0.03
_GHOST_AWAY = 0.75  # from the robot, in its sizes
_STEP_COLOURS = (0.74, 0.66, 0.52, 1), (0.86, 0.8, 0.68, 1)


class Still(NamedTuple):
    """All that a picture needs to know of one moment. The last two are those of `Shown`."""

    qpos: np.ndarray
    mocap_pos: np.ndarray
    mocap_quat: np.ndarray
    bumps: float
    slope: float
    stairs: Stairs | None
    ghost: np.ndarray | None
    goal: np.ndarray | None


class Stage:
    """It has a model of its own, with the decoration that the simulation leaves out.

    Attributes:
        view: A camera that follows the robot, and stays level.
    """

    def __init__(self, description: Description, is_floating: bool) -> None:
        compiled = self._compiled = CompiledRobot(description, is_floating, visuals=True)
        model = self.model = _staged(compiled)
        self.data, self._ghost = mujoco.MjData(model), mujoco.MjData(model)
        self._bumps = model.geom_bodyid == mujoco.mj_name2id(
            model, mujoco.mjtObj.mjOBJ_BODY, bumps.BUMPS
        )
        self._ground: tuple[float, Stairs | None] = 0.0, None
        self._level = model.geom_pos.copy(), model.geom_quat.copy()
        self.options = mujoco.MjvOption()
        self.options.sitegroup[:] = 0
        is_of_robot = np.isin(model.geom_bodyid, compiled.bodies)
        groups = np.clip(model.geom_group[is_of_robot], 0, mujoco.mjNGROUP - 1)
        if (groups >= _SHOWN_GROUPS).all():
            self.options.geomgroup[groups] = 1

        self.data.qpos = compiled.start
        mujoco.mj_kinematics(model, self.data)
        centres, radii = self.data.geom_xpos[is_of_robot], model.geom_rbound[is_of_robot]
        lowest = compiled.terrain.origin[2] if compiled.terrain else (centres[:, 2] - radii).min()
        top = (centres[:, 2] + radii / 2).max() - lowest
        self._eye_z = lowest + 0.55 * top
        size = max(top, 0.9 * np.ptp(centres[:, :2], axis=0).max() + radii.mean())
        self.view = mujoco.MjvCamera()
        self.view.azimuth = _AZIMUTH_DEG + math.degrees(compiled.base.heading)
        self.view.distance = 0.4 + 2.2 * size
        leftward = math.radians(self.view.azimuth + 90)
        self._aside = _GHOST_AWAY * size * np.array([math.cos(leftward), math.sin(leftward), 0])
        model.stat.extent = self.view.distance  # the unit of fog, shadows and clipping

    def pose(self, still: Still) -> None:
        compiled, model, data = self._compiled, self.model, self.data
        mujoco.mj_resetData(model, data)
        count = len(still.mocap_pos)  # lanes have no stairs unless they need them
        data.qpos, data.mocap_pos[:count], data.mocap_quat[:count] = still[:3]
        if self._bumps.any():
            model.geom_dataid[self._bumps] = bumps.bumps_field(model, still.bumps)
            model.geom_rgba[self._bumps, 3] = still.bumps > 0
        self._lay_ground(still)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        self.view.lookat[:2] = data.subtree_com[compiled.base.root, :2]
        self.view.lookat[2] = self._eye_z + self._rise(still)
        climb = max(still.stairs.rise / still.stairs.tread, 0) if still.stairs else 0
        self.view.elevation = _ELEVATION_DEG - math.degrees(math.atan(climb)) / 2  # over the steps
        if still.ghost is not None:
            self.view.lookat += self._aside / 2
        model.light_pos[-1] = self.view.lookat + _SUN * self.view.distance
        mujoco.mj_camlight(model, data)

    def add_the_task(self, scene: mujoco.MjvScene, still: Still) -> None:
        """Its goal, and its ghost beside the robot."""
        if still.goal is not None:
            ball, size = mujoco.mjtGeom.mjGEOM_SPHERE, np.full(3, _GOAL_M)
            mujoco.mjv_initGeom(
                scene.geoms[scene.ngeom], ball, size, still.goal, np.eye(3).ravel(), _GOAL
            )
            scene.ngeom += 1
        if still.ghost is None:
            return
        root, first = self._compiled.base.qpos or 0, scene.ngeom
        self._ghost.qpos = still.ghost
        self._ghost.qpos[root : root + 2] = still.qpos[root : root + 2]
        self._ghost.qpos[root : root + 3] += self._aside + self._rise(still) * UP
        mujoco.mj_kinematics(self.model, self._ghost)
        moving = mujoco.mjtCatBit.mjCAT_DYNAMIC
        mujoco.mjv_addGeoms(
            self.model, self._ghost, self.options, mujoco.MjvPerturb(), moving, scene
        )
        for geom in scene.geoms[first : scene.ngeom]:
            is_of_robot = self.model.geom_bodyid[geom.objid] in self._compiled.bodies
            geom.rgba, geom.matid, geom.transparent = np.multiply(_GHOST, is_of_robot), -1, True

    def _lay_ground(self, still: Still) -> None:
        model, terrain = self.model, self._compiled.terrain
        if terrain and (still.slope, still.stairs) != self._ground:
            model.geom_pos, model.geom_quat = self._level
            tilt = Tilt(terrain, self._compiled.base.heading, still.slope)
            tilt.carry_scenery(model, model.geom_pos, model.geom_quat)
            if still.stairs:
                still.stairs.shape(model, partial(getattr, model))
            mujoco.mj_setConst(model, mujoco.MjData(model))
            self._ground, model.stat.extent = (still.slope, still.stairs), self.view.distance

    def _rise(self, still: Still) -> float:
        """Of the ground under the robot, m. Where that is not a plane, the trunk shows it."""
        base, terrain = self._compiled.base, self._compiled.terrain
        if terrain is None:
            return 0.0
        moved = base.centre_at(still.qpos) - terrain.origin
        if still.stairs or not terrain.is_flat:
            return moved[2] - terrain.start_height
        return math.tan(still.slope) * (
            moved[:2] @ [math.cos(base.heading), math.sin(base.heading)]
        )


def _staged(compiled: CompiledRobot) -> mujoco.MjModel:
    """Every robot gets the same sky, light and floor, since many models have none."""
    spec = compiled.spec
    skies = [one for one in spec.textures if one.type == mujoco.mjtTexture.mjTEXTURE_SKYBOX]
    for part in (*spec.lights, *skies):
        spec.delete(part)
    spec.add_texture(
        type=mujoco.mjtTexture.mjTEXTURE_SKYBOX,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_FLAT,
        **{"rgb1": _SKY, "rgb2": _SKY, "width": 8, "height": 48},
    )
    _lay_floor(spec)
    if compiled.terrain and compiled.terrain.is_flat:
        stairs.add_stairs(spec)
        for number, step in enumerate(spec.body(stairs.STAIRS).geoms):
            step.rgba, step.material = _STEP_COLOURS[(number + 3) // 4 % 2], ""
    sun = spec.worldbody.add_light(dir=-_SUN, diffuse=[0.6] * 3, specular=[0.1] * 3)
    sun.type = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    sun.mode = mujoco.mjtCamLight.mjCAMLIGHT_FIXED
    model = spec.compile()
    look = model.vis
    look.global_.fovy, look.quality.shadowsize, look.map.shadowclip = 35, 1024, 1
    look.quality.offsamples = 0  # with no GPU, smooth edges double the time
    look.headlight.active, look.headlight.specular = True, [0] * 3
    look.headlight.ambient, look.headlight.diffuse = [0.45] * 3, [0.3] * 3
    look.map.znear, look.map.zfar = 0.05, 4 * _HORIZON
    look.map.fogstart, look.map.fogend, look.rgba.fog = 1.5, 2 * _HORIZON, [*_SKY, 1]
    return model


def _lay_floor(spec: mujoco.MjSpec) -> None:
    """Squares show the robot's speed. The bumps get neighbours, so that they have no near edge."""
    spec.add_texture(
        name=_TILES,
        type=mujoco.mjtTexture.mjTEXTURE_2D,
        builtin=mujoco.mjtBuiltin.mjBUILTIN_CHECKER,
        **{"rgb1": [0.8, 0.82, 0.85], "rgb2": [0.68, 0.71, 0.75], "width": 128, "height": 128},
    )
    tiles = spec.add_material(name=_TILES, texuniform=True, texrepeat=[1 / _SQUARE_M] * 2)
    tiles.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = _TILES
    tiles.specular = tiles.reflectance = 0
    for floor in spec.geoms:
        if floor.type == mujoco.mjtGeom.mjGEOM_PLANE:  # which is endless, whatever size is drawn
            floor.size, floor.material, floor.rgba, floor.group = [0, 0, 1], _TILES, [1] * 4, 0
    patch = spec.geom(bumps.BUMPS)
    if patch is None:
        return
    patch.rgba, patch.material = _SOIL, ""
    for across in itertools.product((-1, 0, 1), repeat=2):
        if any(across):
            at = [*(2 * bumps.TILE_M * np.array(across)), 0]
            spec.body(bumps.BUMPS).add_geom(
                type=patch.type, hfieldname=patch.hfieldname, pos=at, rgba=_SOIL, group=0
            )
