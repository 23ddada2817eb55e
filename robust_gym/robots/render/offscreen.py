"""Drawing a film on any machine that can, even one with no screen and no `MUJOCO_GL`.

MuJoCo picks its OpenGL backend once, when it is imported. So another one takes another process.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import mujoco
import numpy as np

from robust_gym.evaluation.simulator import cannot_draw
from robust_gym.robots.io.description import Description
from robust_gym.robots.render.camera import Camera, Still, lacks_a_screen

SCREENLESS = ("egl", "osmesa")
_PROGRAM = f"import sys, {__name__} as offscreen; offscreen.develop_in_place(sys.argv[1])"


def develop(
    description: Description, is_floating: bool, stills: Sequence[Still]
) -> list[np.ndarray]:
    """A picture of each. Raises `OSError` where nothing can draw."""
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
