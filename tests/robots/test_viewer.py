"""`replay --view`, on a virtual screen."""

import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from PIL import ImageGrab

import robust_gym
from robust_gym import robots
from tests.robots.dancer import write_dancer


@pytest.fixture
def display():
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "480x360x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        yield f":{screen.stdout.readline().strip()}"
        screen.terminate()


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("Xvfb") or os.environ.get("CI")), reason="needs Xvfb")
def test_the_window_shows_a_robot_that_moves_and_its_ghost(display, tmp_path):
    command = [
        sys.executable,
        "-m",
        "robust_agents.cli",
        "replay",
        write_dancer(tmp_path),
        "--view",
    ]
    settings = os.environ | {"DISPLAY": display, "MUJOCO_GL": "glfw"}
    shapes, deadline = set(), time.monotonic() + 120
    with subprocess.Popen(command, env=settings, stderr=subprocess.PIPE, text=True) as viewer:
        while len(shapes) < 3 and viewer.poll() is None and time.monotonic() < deadline:
            time.sleep(0.3)
            red, _, blue = np.array(ImageGrab.grab(xdisplay=display), int).transpose(2, 0, 1)
            is_robot, is_ghost = red > blue + 60, blue > red + 60
            if is_robot.sum() > 50 and is_ghost.sum() > 50:
                shapes.add(is_robot.tobytes())
        viewer.send_signal(signal.SIGINT)
        complaints = viewer.stderr.read()
    assert len(shapes) == 3, complaints
    assert "Traceback" not in complaints
    assert viewer.returncode == 130


@pytest.mark.skipif(sys.platform != "linux", reason="Linux alone can have no screen")
def test_it_needs_a_screen_and_a_robot(monkeypatch):
    for name in "DISPLAY", "WAYLAND_DISPLAY":
        monkeypatch.delenv(name, raising=False)
    arm = robots.load("arm")
    with pytest.raises(OSError, match="needs a screen"):
        robust_gym.replay(arm.policy, arm, max_episode_steps=1).view()
    with pytest.raises(ValueError, match="Only a robot opens in the viewer"):
        robust_gym.replay(lambda _: 0, "RobustCartPole-v0").view()
