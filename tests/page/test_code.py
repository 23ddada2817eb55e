"""The code on a page runs as it is pasted, and prints the page's own figures."""

import re

import gymnasium as gym
import numpy as np
import pytest
from typer.testing import CliRunner

from robust_agents.cli.main import app
from robust_gym import audit, compare
from tests.analysis.wagers import Gambler, Wagers
from tests.helpers import balance, python
from tests.page.cases import Ledge, holding, ledge, weighed
from tests.page.reading import codes_of, text_of

SMALL = {"episodes": 250, "progress": False}


def check_printed(printed, page):
    failed = re.search(r"^(\d+ of \d+) episodes failed$", printed, re.MULTILINE)[1]
    text = text_of(page)
    assert re.search(rf"(There,|With nothing shifted,) {failed} (fresh episodes )?failed", text)
    means = re.findall(r"^mean: (.*)$", printed, re.MULTILINE)
    said = re.findall(rf"{failed} [a-z ]*failed, and the mean \w+ was (\S+)\. ", text)
    assert [mean for mean in means if mean != "nan"] == said[-1:]
    assert "episode_return" in printed  # the row of the episode that the page shows


def run_with(code, **objects):
    """As a reader would, who puts each of these in the place that the code leaves for it."""
    for name in objects:
        blank = rf"^{name} = \.\.\.  # replace the dots with your \w+$"
        code, places = re.subn(blank, f"{name} = mine[{name!r}]", code, flags=re.MULTILINE)
        assert places == 1
    exec(code, {"mine": objects})


def test_an_object_in_memory_leaves_a_place_that_says_what_goes_there(tmp_path, capsys):
    page = tmp_path / "a.html"
    audit(Balancer(), "CartPole-v1", {"obs_bias": (0, 1)}, 15, 250, page, max_episode_steps=15)
    (code,) = codes_of(page)
    assert "env = 'CartPole-v1'\npolicy = ...  # replace the dots with your Balancer\n" in code
    run_with(code, policy=Balancer())
    check_printed(capsys.readouterr().out, page)


@pytest.mark.parametrize(("risk", "is_shown"), [(0.2, True), (0.005, False)])
def test_a_fail_with_no_failing_world_shows_an_episode(tmp_path, capsys, risk, is_shown):
    policy, env = Gambler(lambda worlds: risk * (worlds[:, 0] != 0)), Wagers()
    found = audit(policy, env, episodes=2000, output=tmp_path / "a.html", progress=False)
    assert not found.failure.found
    assert ("The page shows one episode that failed with x0 at" in str(found)) == is_shown
    for code in codes_of(tmp_path / "a.html"):
        run_with(code, policy=policy, env=env)
    assert ("1 of 1 episodes failed" in capsys.readouterr().out) == is_shown


class Reticent(Ledge):
    """Only an episode that does not fall says how it went."""

    def step(self, action):
        *result, _ = super().step(action)
        said = {"room left": 1.0, "is_success": True, "upright": True}
        return *result, said if result[3] else {}


class Overflowing(Ledge):
    def step(self, action):
        *result, _ = super().step(action)
        return *result, {"room": np.inf if result[2] else 1.0}


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize(
    ("kind", "asked"),
    [
        (Reticent, {"require": ["room left >= 0.5", "upright == 1"]}),
        (Reticent, {"require": "is_success == 1"}),
        (Reticent, {"metric": "is_success", "threshold": 0.5}),
        (Overflowing, {"metric": "room", "higher_is_better": True, "threshold": 0.5}),
    ],
)
def test_columns_that_episodes_lack_or_spoil(tmp_path, capsys, kind, asked):
    (make, ranges), mine = ledge(weighed, kind=kind), holding(0.5)
    audit(mine, make, ranges, output=tmp_path / "a.html", **asked, **SMALL)
    run_with(*codes_of(tmp_path / "a.html"), env=make, policy=mine)
    check_printed(capsys.readouterr().out, tmp_path / "a.html")


def test_a_comparison_of_two_modules_that_use_one_name(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(tmp_path)
    for name, strength in ("last_week", 2), ("this_week", 0.6):
        program = f"import numpy\ndef policy(observation): return numpy.float32([{strength}])"
        (tmp_path / f"{name}.py").write_text(program)
    old, new = (__import__(name).policy for name in ("last_week", "this_week"))
    (make, ranges), page = ledge(weighed), tmp_path / "a.html"
    compare(old, new, make, ranges, require="terminated == 0", output=page, **SMALL)
    run_with(*codes_of(page), env=make)
    counts = re.findall(r"^(?:old|new): (\d+ of \d+)", capsys.readouterr().out, re.MULTILINE)
    assert len(set(counts)) == 2
    assert " ".join(counts) in text_of(page)


class Balancer:
    def __call__(self, observation):
        return balance(observation)


def short_cartpole():
    return gym.make("CartPole-v1", max_episode_steps=15)


def saved_zip():
    from stable_baselines3 import A2C

    A2C("MlpPolicy", "Pendulum-v1", seed=0).save("model.zip")


def saved_onnx():
    from onnx import TensorProto, helper, numpy_helper, save

    ends = [
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, ["batch", size])]
        for name, size in (("obs", 3), ("action", 1))
    ]
    gains = numpy_helper.from_array(np.float32([[0], [-1], [-0.1]]), "gains")
    node = helper.make_node("MatMul", ["obs", "gains"], ["action"])
    graph = helper.make_graph([node], "pd", *ends, [gains])
    opsets = [helper.make_opsetid("", 17)]
    save(helper.make_model(graph, opset_imports=opsets, ir_version=8), "model.onnx")


NOISY = "--range obs_bias=0,1 --threshold 15 --max-episode-steps 15"
SWINGING = "--range mass_scale=0.5,2 --threshold -1 --max-episode-steps 3"
COMMANDS = {
    "function": (f"CartPole-v1 tests.helpers:balance {NOISY}", None),
    "class": (f"{__name__}:short_cartpole {__name__}:Balancer {NOISY}", None),
    "zip": (f"Pendulum-v1 model.zip {SWINGING} --stochastic", saved_zip),
    "onnx": (f"Pendulum-v1 model.onnx {SWINGING}", saved_onnx),
    "robot": ("quadruped --range payload_kg=0,80 --max-episode-steps 25 --jobs 1", None),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", COMMANDS)
def test_a_commands_page_replays_in_a_fresh_process(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MUJOCO_GL", "disable")  # a page is due with no OpenGL too
    arguments, prepare = COMMANDS[kind]
    if prepare:
        prepare()
    done = CliRunner().invoke(app, f"audit {arguments} --episodes 120", catch_exceptions=False)
    assert done.exit_code == 0, done.output
    page = tmp_path / "audit.html"
    check_printed(python("-c", *codes_of(page), cwd=tmp_path).stdout, page)


@pytest.mark.slow
def test_importable_functions_replay_in_a_fresh_process(tmp_path):
    page = tmp_path / "a.html"
    audit(balance, short_cartpole, {"obs_bias": (0, 1)}, 15, output=page, **SMALL)
    check_printed(python("-c", *codes_of(page), cwd=tmp_path).stdout, page)
