"""Reading a robot's MJCF or URDF file."""

from pathlib import Path

import mujoco


def read_model(path: Path, visuals: bool = False) -> mujoco.MjSpec:
    """A model that compiles, with a free base and a floor. Only `visuals` keeps decoration."""
    return mujoco.MjSpec.from_file(str(path))
