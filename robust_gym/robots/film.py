"""Pictures of a robot, from a camera that follows it and stays level."""

import warnings

import mujoco
import numpy as np

from robust_gym.evaluation.simulator import FRAME_WIDTH, cannot_draw
from robust_gym.robots import ground
from robust_gym.robots.description import Description
from robust_gym.robots.plant import Plant
from robust_gym.robots.rig import Rig
from robust_gym.robots.world import World

FRAME_HEIGHT = 300
_AZIMUTH_DEG, _ELEVATION_DEG = 105.0, -12.0  # from the robot's right, a little ahead
_SHOWN_GROUPS = 3  # as in the viewer. Models keep their collision shapes beyond these.


class Camera:
    """It has a model of its own, with the decoration that the simulation leaves out."""

    def __init__(self, description: Description) -> None:
        rig = self._rig = Rig(description, visuals=True)
        model = rig.model
        model.vis.global_.offwidth, model.vis.global_.offheight = FRAME_WIDTH, FRAME_HEIGHT
        model.vis.quality.shadowsize = min(model.vis.quality.shadowsize, 1024)
        self._data = mujoco.MjData(model)
        self._options = mujoco.MjvOption()
        self._options.sitegroup[:] = 0
        groups = model.geom_group[np.isin(model.geom_bodyid, rig.bodies)]
        if (groups >= _SHOWN_GROUPS).all():
            self._options.geomgroup[np.clip(groups, 0, mujoco.mjNGROUP - 1)] = 1
        self._view = mujoco.MjvCamera()
        self._view.azimuth, self._view.elevation = _AZIMUTH_DEG, _ELEVATION_DEG
        self._height = rig.start[rig.base_qpos + 2] - rig.footing.floor_z
        self._view.distance = 0.5 + 2.6 * self._height
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="glfw")  # the error below says it better
                self._renderer = mujoco.Renderer(model, FRAME_HEIGHT, FRAME_WIDTH)
        except Exception as error:  # each OpenGL backend has errors of its own
            raise cannot_draw(error) from error

    def shoot(self, plant: Plant, world: World) -> np.ndarray:
        """The first lane, as `(height, width, 3)` of bytes."""
        rig, model, data = self._rig, self._rig.model, self._data
        data.qpos, data.mocap_pos = plant.batch.qpos[0], plant.batch.mocap_pos[0]
        model.geom(ground.BUMPS).dataid = ground.bumps_field(model, world.bumps)
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_camlight(model, data)
        self._view.lookat[:2] = data.xpos[rig.base, :2]
        self._view.lookat[2] = rig.footing.floor_z + 0.8 * self._height
        self._renderer.update_scene(data, self._view, self._options)
        self._level(world.slope)
        return self._renderer.render().copy()

    def _level(self, slope: float) -> None:
        """The floor is flat and gravity leans, so the camera leans with gravity."""
        cos, sin = np.cos(slope), np.sin(slope)
        turn = np.array([[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]])
        for eye in self._renderer.scene.camera:
            eye.pos = self._view.lookat + turn @ (eye.pos - self._view.lookat)
            eye.forward, eye.up = turn @ eye.forward, turn @ eye.up

    def close(self) -> None:
        self._renderer.close()
