"""A controller or an env may hold what cannot be copied, pickled or looked into."""

import ctypes
import socket
import sqlite3
import threading
import tracemalloc
import weakref
from contextlib import closing
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest

from robust_gym import sweep
from tests import habits
from tests.habits import ZERO


def lander():
    env = gym.make("LunarLander-v3")
    env.reset(seed=0)
    return env


def chain():
    link = None
    for _ in range(5000):  # too deep to copy or pickle
        link = SimpleNamespace(next=link)
    return link


class Touchy:
    def __getattribute__(self, name):
        raise RuntimeError("not connected")


HELD = {
    "Box2D env": lander,
    "Box2D body": lambda: lander().unwrapped.lander.this,
    "MuJoCo data": lambda: gym.make("InvertedPendulum-v5").unwrapped.data,
    "lock": threading.Lock,
    "socket": socket.socket,
    "database": lambda: sqlite3.connect(":memory:"),
    "pointer": lambda: ctypes.pointer(ctypes.c_int(1)),
    "dead proxy": lambda: weakref.proxy(Controller(None)),
    "long chain": chain,
    "touchy": Touchy,
}


class Controller:
    def __init__(self, held):
        self.held, self.rng = held, np.random.default_rng(0)

    def __call__(self, observation):
        return ZERO + self.rng.random()


class Predictor(Controller):
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return self.rng.random((len(observation), 1)), None


class Holding(habits.OwnGenerator):
    """Pays its ticket and the action."""

    def __init__(self, held):
        self.held = held
        super().__init__(rate=0)

    def step(self, action):
        return ZERO, self.ticket, True, False, {"action": float(action[0])}


def play(policy, held):
    options = {"episodes": 3, "info_keys": ["action"], "progress": False}
    rows = sweep(policy, lambda: Holding(held), worlds=[{}], **options).episodes
    return rows[["episode_return", "action"]]


def enclosing(held):
    return lambda observation: np.random.random(1) + (held is None)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("kind", HELD)
@pytest.mark.slow
def test_each_episode_draws_anew_and_repeats_whatever_is_held(kind):
    held = HELD[kind]()
    for policy in Controller(held), Predictor(held), enclosing(held):
        rows = play(policy, held)
        assert list(rows.nunique()) == [3, 3]
        assert rows.equals(play(policy, held))


def test_a_socket_is_left_open_and_unread():
    near, far = socket.socketpair()
    with closing(near), closing(far):
        far.send(b"x")
        play(Controller(near), near)
        assert near.recv(1) == b"x"


def test_large_data_is_never_copied():
    held = {"tables": [np.zeros(50_000_000, np.uint8)]}
    play(Controller(None), None)  # so that nothing is imported below
    tracemalloc.start()
    try:
        play(Controller(held), held)
        play(Predictor(held), held)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 10_000_000
