"""An episode in MuJoCo's own viewer."""

import itertools
import threading
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from robust_gym.robots.io.description import Description
from robust_gym.robots.render.camera import has_a_screen
from robust_gym.robots.render.stage import Stage, Still

if TYPE_CHECKING:
    from mujoco.viewer import Handle

_PAUSE_S, _CLOSING_S, _SPACE = 1.0, 10.0, ord(" ")


def show(description: Description, is_floating: bool, stills: Sequence[Still]) -> None:
    """At its true speed, over and over, until the window is closed. The space bar pauses it."""
    if not has_a_screen():
        raise OSError(
            "The viewer needs a screen, and DISPLAY is not set. Film the episode instead."
        )
    from mujoco.viewer import launch_passive

    stage, keys = Stage(description, is_floating), list[int]()
    stage.pose(stills[0])
    moments = [*stills, *[stills[-1]] * round(_PAUSE_S / description.control_dt)]
    threads = set(threading.enumerate())
    try:
        window = launch_passive(
            stage.model,
            stage.data,
            key_callback=keys.append,
            show_left_ui=False,
            show_right_ui=False,
        )
    except RuntimeError as error:  # macOS needs mjpython, and MuJoCo says so
        raise OSError(f"The viewer cannot open: {error}") from error
    threads = set(threading.enumerate()) - threads
    try:
        _play(window, stage, moments, keys, description.control_dt)
    finally:
        window.close()
        for thread in threads:  # Python would crash if it ended while the window's thread draws
            thread.join(_CLOSING_S)


def _play(
    window: "Handle", stage: Stage, moments: list[Still], keys: list[int], control_dt: float
) -> None:
    for name in "azimuth", "elevation", "distance":
        setattr(window.cam, name, getattr(stage.view, name))
    window.opt.geomgroup, window.opt.sitegroup = (
        stage.options.geomgroup,
        stage.options.sitegroup,
    )
    playing, still = itertools.cycle(moments), moments[0]
    while window.is_running():
        due = time.monotonic() + control_dt
        if keys.count(_SPACE) % 2 == 0:
            still = next(playing)
        with window.lock():
            stage.pose(still)
            window.cam.lookat, window.user_scn.ngeom = stage.view.lookat, 0
            stage.add_the_task(window.user_scn, still)
        window.sync()
        time.sleep(max(due - time.monotonic(), 0))
