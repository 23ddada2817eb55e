"""Pictures of a robot, even where there is no screen."""

import os
import pickle
import subprocess
import sys
import warnings
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import mujoco
import numpy as np

from robust_gym.evaluation.simulator import FRAME_WIDTH, cannot_draw
from robust_gym.robots.io.description import Description
from robust_gym.robots.render.stage import Stage, Still

FRAME_HEIGHT = 300
SCREENLESS = ("egl", "osmesa")
_PROGRAM = f"import sys, {__name__} as render; render.develop_in_place(sys.argv[1])"


def has_a_screen() -> bool:
    return sys.platform != "linux" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))


def lacks_a_screen() -> bool:
    """Did MuJoCo load GLFW, which needs one? Its second failure there aborts the process."""
    uses_glfw = "glfw" in getattr(vars(mujoco).get("GLContext"), "__module__", "")
    return uses_glfw and not has_a_screen()


class Camera:
    """It follows the robot, and stays level."""

    def __init__(self, description: Description, is_floating: bool) -> None:
        if lacks_a_screen():
            raise cannot_draw(OSError("there is no display"))
        self._stage = Stage(description, is_floating)
        model = self._stage.model
        model.vis.global_.offwidth, model.vis.global_.offheight = FRAME_WIDTH, FRAME_HEIGHT
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="glfw")  # the error below says it better
                self._renderer = mujoco.Renderer(model, FRAME_HEIGHT, FRAME_WIDTH)
        except Exception as error:  # each OpenGL backend has errors of its own
            raise cannot_draw(error) from error
        self._renderer.scene.flags[mujoco.mjtRndFlag.mjRND_FOG] = True

    def draw(self, still: Still) -> np.ndarray:
        """`(height, width, 3)` of bytes."""
        stage = self._stage
        stage.pose(still)
        self._renderer.update_scene(stage.data, stage.view, stage.options)
        stage.add_the_task(self._renderer.scene, still)
        return self._renderer.render().copy()

    def close(self) -> None:
        self._renderer.close()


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
