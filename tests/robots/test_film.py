"""Films of a robot. They are drawn in another process, so that this one needs no OpenGL."""

import os
import subprocess
import sys
from ctypes.util import find_library

import numpy as np
import pytest

from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.robots.render import camera
from robust_gym.robots.sim.watching import still_of
from tests.robots.biped import build, started

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="Linux alone can have no screen"),
]


@pytest.fixture
def robot(tmp_path, monkeypatch):
    for name in "MUJOCO_GL", "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    return build(tmp_path)


def watch(robot):
    with Evaluator(lambda _: np.zeros(4), robot) as evaluator:
        return evaluator.simulator.watch(evaluator.players[0].actor, {}, 0, [0], 2)


@pytest.mark.skipif(not find_library("OSMesa"), reason="needs OSMesa")
def test_with_no_screen_a_film_shows_the_slope_and_the_bumps(robot):
    worlds = {}, {"slope_deg": 15}, {"bumps_m": 0.03}
    stills = [still_of(started(robot, world)) for world in worlds]
    flat, uphill, bumpy = np.array(camera.develop(robot.description, True, stills), int)

    def sky_on_each_side(picture):
        return (np.abs(picture - flat[0, 0]).max(axis=2) < 10)[:, [0, -1]].sum(axis=0)

    assert np.ptp(sky_on_each_side(flat)) < 10
    behind, ahead = sky_on_each_side(uphill)
    assert (behind - ahead) / flat.shape[1] == pytest.approx(np.tan(np.radians(15)), rel=0.2)
    red, _, blue = bumpy[-1].mean(axis=0)
    assert red > blue + 20  # soil, where the floor is grey


def test_where_no_backend_works_watch_raises(robot, monkeypatch):
    monkeypatch.setattr(camera, "SCREENLESS", ("disable",))
    with pytest.raises(OSError, match=r"Cannot render.*no screen"):
        watch(robot)


@pytest.mark.parametrize("backend", ["disable", "glfw"])
def test_a_chosen_backend_that_cannot_draw_raises_and_the_process_lives(robot, backend, tmp_path):
    program = f"""
import pathlib, {__name__} as tests
try:
    tests.watch(tests.build(pathlib.Path({str(tmp_path)!r})))
except OSError as error:
    print(error)
"""
    settings = os.environ | {"MUJOCO_GL": backend}
    done = subprocess.run([sys.executable, "-c", program], env=settings, capture_output=True)
    assert (done.returncode, done.stdout[:13], done.stderr) == (0, b"Cannot render", b"")
