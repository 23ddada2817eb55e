"""Pictures of a robot, from a camera that follows it and stays level."""

import itertools
import math
import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import mujoco
import numpy as np

from robust_gym.evaluation.simulator import FRAME_WIDTH, cannot_draw
from robust_gym.robots.faults.world import World
from robust_gym.robots.io.description import Description
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.sim.physics import BatchPhysics
from robust_gym.robots.terrain import bumps
from robust_gym.robots.terrain.ground import Tilt

FRAME_HEIGHT = 300
_AZIMUTH_DEG, _ELEVATION_DEG = 105.0, -10.0  # from the robot's right, a little ahead
_SHOWN_GROUPS = 3  # as in the viewer. Models keep their collision shapes beyond these.
_SKY, _SQUARE_M, _SOIL = (0.93, 0.95, 0.98), 0.4, (0.8, 0.72, 0.58, 1)
_SUN = np.array([-2.0, -1.0, 2.0])  # from the robot; low, so that bumps have a dark side
_HORIZON = 5  # in distances of the camera from the robot
_TILES = "robust-gym tiles"
SCREENLESS = ("egl", "osmesa")
_PROGRAM = f"import sys, {__name__} as render; render.develop_in_place(sys.argv[1])"


class Still(NamedTuple):
    """All that a picture needs to know of one moment."""

    qpos: np.ndarray
    mocap_pos: np.ndarray
    mocap_quat: np.ndarray
    bumps: float
    slope: float

    @classmethod
    def of(cls, physics: BatchPhysics, world: World) -> "Still":
        """The first lane."""
        batch = physics.batch
        return cls(
            qpos=batch.qpos[0].copy(),
            mocap_pos=batch.mocap_pos[0].copy(),
            mocap_quat=batch.mocap_quat[0].copy(),
            bumps=world.bumps,
            slope=world.slope,
        )


def lacks_a_screen() -> bool:
    """Did MuJoCo load GLFW, which needs one? Its second failure there aborts the process."""
    uses_glfw = "glfw" in getattr(vars(mujoco).get("GLContext"), "__module__", "")
    has_screen = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return uses_glfw and sys.platform == "linux" and not has_screen


class Camera:
    """It has a model of its own, with the decoration that the simulation leaves out."""

    def __init__(self, description: Description, is_floating: bool) -> None:
        if lacks_a_screen():
            raise cannot_draw(OSError("there is no display"))
        compiled = self._compiled = CompiledRobot(description, is_floating, visuals=True)
        model = self._model = _staged(compiled)
        self._data = mujoco.MjData(model)
        self._bumps = model.geom_bodyid == mujoco.mj_name2id(
            model, mujoco.mjtObj.mjOBJ_BODY, bumps.BUMPS
        )
        self._slope, self._level = 0.0, (model.geom_pos.copy(), model.geom_quat.copy())
        self._options = mujoco.MjvOption()
        self._options.sitegroup[:] = 0
        is_of_robot = np.isin(model.geom_bodyid, compiled.bodies)
        groups = np.clip(model.geom_group[is_of_robot], 0, mujoco.mjNGROUP - 1)
        if (groups >= _SHOWN_GROUPS).all():
            self._options.geomgroup[groups] = 1

        self._data.qpos = compiled.start
        mujoco.mj_kinematics(model, self._data)
        centres, radii = self._data.geom_xpos[is_of_robot], model.geom_rbound[is_of_robot]
        lowest = compiled.terrain.origin[2] if compiled.terrain else (centres[:, 2] - radii).min()
        self._top = (centres[:, 2] + radii / 2).max() - lowest
        self._eye_z = lowest + 0.55 * self._top
        size = max(self._top, 0.9 * np.ptp(centres[:, :2], axis=0).max() + radii.mean())
        self._view = mujoco.MjvCamera()
        self._view.azimuth = _AZIMUTH_DEG + math.degrees(compiled.base.heading)
        self._view.elevation, self._view.distance = _ELEVATION_DEG, 0.4 + 2.2 * size
        model.stat.extent = self._view.distance  # the unit of fog, shadows and clipping
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="glfw")  # the error below says it better
                self._renderer = mujoco.Renderer(model, FRAME_HEIGHT, FRAME_WIDTH)
        except Exception as error:  # each OpenGL backend has errors of its own
            raise cannot_draw(error) from error
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = True

    def draw(self, still: Still) -> np.ndarray:
        """`(height, width, 3)` of bytes."""
        compiled, model, data = self._compiled, self._model, self._data
        data.qpos, data.mocap_pos, data.mocap_quat = still[:3]
        if self._bumps.any():
            model.geom_dataid[self._bumps] = bumps.bumps_field(model, still.bumps)
            model.geom_rgba[self._bumps, 3] = still.bumps > 0
        self._tilt_scenery(still.slope)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        self._view.lookat[:2] = data.subtree_com[compiled.base.root, :2]
        self._view.lookat[2] = self._eye_z + self._rise(still.slope)
        model.light_pos[-1] = self._view.lookat + _SUN * self._view.distance
        mujoco.mj_camlight(model, data)
        self._renderer.update_scene(data, self._view, self._options)
        return self._renderer.render().copy()

    def _tilt_scenery(self, slope: float) -> None:
        model, terrain = self._model, self._compiled.terrain
        if terrain and slope != self._slope:
            model.geom_pos, model.geom_quat = self._level
            tilt = Tilt(terrain, self._compiled.base.heading, slope)
            tilt.carry_scenery(model, model.geom_pos, model.geom_quat)
            mujoco.mj_setConst(model, mujoco.MjData(model))
            self._slope, model.stat.extent = slope, self._view.distance

    def _rise(self, slope: float) -> float:
        """Of the ground under the robot, m. On ground of the user's own, the trunk shows that."""
        base, terrain = self._compiled.base, self._compiled.terrain
        if terrain is None:
            return 0.0
        moved = base.centre_at(self._data.qpos) - terrain.origin
        if not terrain.is_flat:
            return moved[2] - terrain.start_height
        return math.tan(slope) * (moved[:2] @ [math.cos(base.heading), math.sin(base.heading)])

    def close(self) -> None:
        self._renderer.close()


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
    sun = spec.worldbody.add_light(dir=-_SUN, diffuse=[0.6] * 3, specular=[0.1] * 3)
    sun.type = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL
    sun.mode = mujoco.mjtCamLight.mjCAMLIGHT_FIXED
    model = spec.compile()
    look = model.vis
    look.global_.offwidth, look.global_.offheight = FRAME_WIDTH, FRAME_HEIGHT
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


def develop(
    description: Description, is_floating: bool, stills: Sequence[Still]
) -> list[np.ndarray]:
    """A picture of each, even with no screen. Raises `OSError` where nothing can draw.

    MuJoCo picks its OpenGL backend once, when it is imported. So another one takes another process.
    """
    is_loaded = "GLContext" in vars(mujoco) or "MUJOCO_GL" in os.environ
    if os.environ.get("MUJOCO_GL") in ("disable", "glfw") or (is_loaded and not lacks_a_screen()):
        with closing(Camera(description, is_floating)) as camera:
            return [camera.draw(still) for still in stills]
    with TemporaryDirectory() as folder:
        roll = Path(folder) / "roll.pickle"
        for backend in SCREENLESS:
            roll.write_bytes(pickle.dumps((description, is_floating, stills)))
            settings = {"MUJOCO_GL": backend, "PYOPENGL_PLATFORM": backend}
            settings["PYTHONPATH"] = os.pathsep.join(map(str, sys.path))
            command = [sys.executable, "-P", "-c", _PROGRAM, str(roll)]
            done = subprocess.run(command, env=os.environ | settings, capture_output=True)
            if done.returncode == 0:
                return pickle.loads(roll.read_bytes())
    cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    raise cannot_draw(OSError(f"no screen, and neither EGL nor OSMesa works: {cause}"))


def develop_in_place(roll: str) -> None:
    pictures = develop(*pickle.loads(Path(roll).read_bytes()))
    Path(roll).write_bytes(pickle.dumps(pictures))
