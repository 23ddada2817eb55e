"""Damage, changed code, two writers and older folders."""

import json
import shutil
import sys
import types

import pytest
from pandas.testing import assert_frame_equal

from robust_agents import Policy, run_experiment
from robust_gym import Report
from robust_gym.core.run_folder import run_folder
from tests.experiments import cases
from tests.experiments.cases import models, tiny
from tests.helpers import CARTPOLE, FIXTURES

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ONE = tiny(seeds=1, total_timesteps=8)
OTHER_SWEEP = {"episodes": 1, "grid": {"action_noise": [0]}}
DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "empty": lambda data: b"",
    "zeroed": lambda data: data[:150] + bytes(20) + data[170:],
}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    path = tmp_path_factory.mktemp("whole")
    run_experiment(ONE, path)
    return path


@pytest.fixture
def folder(whole, tmp_path):
    return shutil.copytree(whole, tmp_path / "out")


def damage(folder, name, how):
    (path,) = folder.glob(name)
    if how == "gone":
        path.unlink()
    else:
        path.write_bytes(DAMAGE[how](path.read_bytes()))


@pytest.mark.parametrize("how", [*DAMAGE, "gone"])
@pytest.mark.parametrize("name", ["episodes.csv", "report.json"])
def test_a_damaged_report_is_swept_again_from_the_same_model(folder, whole, name, how):
    damage(folder, f"runs/*/sweep-*/{name}", how)
    with pytest.warns(UserWarning, match=f"Sweeping robust, seed 0 again.*{name}") as caught:
        report = run_experiment(ONE, folder)
    assert [warning.filename for warning in caught] == [__file__]
    assert_frame_equal(report.episodes, Report.load(whole).episodes)
    assert models(folder) == models(whole)


@pytest.mark.parametrize("how", DAMAGE)
def test_a_damaged_model_is_trained_again(folder, whole, how):
    damage(folder, "runs/*/model.zip", how)
    with pytest.warns(UserWarning, match="Training robust, seed 0 again.*model.zip is damaged"):
        report = run_experiment(ONE, folder)
    assert_frame_equal(report.episodes, Report.load(whole).episodes)
    assert Policy.load(next(folder.glob("runs/*/model.zip"))).model.num_timesteps == 8
    run_experiment(ONE, folder)  # and all is well


def test_a_deleted_model_is_trained_again_only_for_a_new_sweep(folder):
    damage(folder, "runs/*/model.zip", "gone")
    run_experiment(ONE, folder)
    assert not models(folder)
    with pytest.warns(UserWarning, match="lost its model"):
        run_experiment({**ONE, "sweep": OTHER_SWEEP}, folder)
    assert len(models(folder)) == 1


@pytest.mark.parametrize("how", ["cut", "gone"])
def test_damaged_bookkeeping_costs_no_model(folder, whole, how):
    for name in "experiment.json", "episodes.csv":
        damage(folder, name, how)
        if how == "cut":  # which nothing tells from an edit
            with pytest.raises(FileExistsError, match=f"{name} has been edited. Move it"):
                run_experiment(ONE, folder)
            (folder / name).rename(folder / f"my {name}")
    run_experiment(ONE, folder)
    damage(folder, "runs/*/training.json", how)
    with pytest.warns(UserWarning, match="checked by its scores alone"):
        run_experiment(ONE, folder)
    assert models(folder) == models(whole)
    assert_frame_equal(Report.load(folder).episodes, Report.load(whole).episodes)


@pytest.mark.parametrize("name", ["experiment", "runs/*/training", "runs/*/sweep-*/report"])
def test_a_later_format_is_not_taken_for_damage(folder, name):
    (path,) = folder.glob(f"{name}.json")
    path.write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="format 99"):
        run_experiment(ONE, folder)
    assert path.read_text() == '{"format_version": 99}'


def test_a_second_writer_is_refused_before_it_changes_anything(folder, whole, monkeypatch):
    with (
        run_folder(folder, "sweep"),
        pytest.raises(BlockingIOError, match="Another run is writing"),
    ):
        run_experiment(tiny(), folder, overwrite=True)
    assert (folder / "experiment.json").read_text() == (whole / "experiment.json").read_text()
    assert not list(folder.glob("runs/*/outdated"))

    def learn(model, *_):
        with pytest.raises(BlockingIOError):
            run_experiment(ONE, folder)
        return model

    monkeypatch.setattr(cases.Fails, "learn", learn)
    assert not run_experiment(tiny(f"{cases.__name__}:Fails", seeds=1), folder).settings["failed"]


def test_each_policy_is_read_from_its_own_nominal(tmp_path):
    agents = {"a": {"agent": "DQN", "env": f"{cases.__name__}:long_pole"}, "b": {"agent": "DQN"}}
    sweep = {"episodes": 1, "grid": {"length_scale": [1, 2, 3]}}
    run_experiment({**ONE, "agents": agents, "sweep": sweep}, tmp_path)
    report = Report.load(tmp_path)
    assert report.settings["nominals"] == {"a": {"length_scale": 3}, "b": {"length_scale": 1}}
    assert (report.settings["env"], report.settings["nominal"]) == (CARTPOLE, {"length_scale": 1})
    assert report.breaking_point(0)["direction"].tolist() == ["down", "up"]


SOURCE = """
import gymnasium as gym
import numpy as np
from robust_agents import RFLTV

LENGTH = 2

def pay(reward):
    return 1.0 * reward

def make():
    env = gym.make("RobustCartPole-v0", length_scale=LENGTH, max_episode_steps=300)
    return gym.wrappers.TransformReward(env, pay)

class Agent(RFLTV):
    def _ceiling(self):
        return 100.0

    def predict(self, *args, **kwargs):
        actions, state = super().predict(*args, **kwargs)
        return actions, state
"""
OWN = tiny("mine:Agent", env="mine:make", seeds=1, total_timesteps=45)


@pytest.fixture
def write(monkeypatch):
    """Makes some source the user's module `mine`."""

    def write(source):
        module = types.ModuleType("mine")
        module.__file__ = "mine.py"
        monkeypatch.setitem(sys.modules, "mine", module)
        exec(source, vars(module))

    return write


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_released(folder):
    """Take out the traces, which formats 1 and 2 lack."""
    for path in folder.glob("runs/*/training.json"):
        record = json.loads(path.read_text())
        del record["trace"]
        path.write_text(json.dumps(record | {"format_version": 2}))


def unsweep(folder):
    shutil.rmtree(next(folder.glob("runs/*/sweep-*")))


def lose_model(folder):
    damage(folder, "runs/*/model.zip", "gone")


REWARD = "1.0 * reward", "-100 * reward"


@pytest.mark.parametrize(
    ("change", "prepare", "sweep"),
    [
        (REWARD, None, None),
        (REWARD, unsweep, None),
        (REWARD, lose_model, None),
        (REWARD, as_released, None),
        (REWARD, as_released, OTHER_SWEEP),
        (REWARD, None, OTHER_SWEEP),
        (("LENGTH = 2", "LENGTH = 2.01"), None, None),  # too little to move a score
        (("steps=300", "steps=200"), None, None),  # which only a better policy would meet
        (("return actions,", "return 1 - actions,"), None, None),
        (("return 100.0", "return -5.0"), None, None),  # how the agent learns
        (("return 100.0", "return -5.0"), unsweep, None),
    ],
)
@pytest.mark.slow
def test_a_changed_env_or_policy_is_refused(write, tmp_path, change, prepare, sweep):
    write(SOURCE)
    run_experiment(OWN, tmp_path)
    if prepare:
        prepare(tmp_path)
    before, again = contents(tmp_path), OWN | {"sweep": sweep or OWN["sweep"]}
    write(SOURCE.replace(*change))
    with pytest.raises(ValueError, match=r"changed since robust, seed 0.*--overwrite"):
        run_experiment(again, tmp_path)
    assert contents(tmp_path) == before
    trained = models(tmp_path)
    write(SOURCE.replace("1.0 * reward", "reward / 1"))  # other code, and the same behaviour
    run_experiment(again, tmp_path)
    assert models(tmp_path) == trained


def test_overwrite_trains_in_the_changed_env(write, tmp_path):
    write(SOURCE)
    run_experiment(OWN, tmp_path)
    write(SOURCE.replace(*REWARD))
    for overwrite in True, False:
        rows = run_experiment(OWN, tmp_path, overwrite=overwrite).episodes
        assert rows["episode_return"].tolist() == (-100 * rows["length"]).tolist()


def test_a_change_that_only_the_training_worlds_show_is_refused(write, tmp_path):
    experiment = OWN | {"agents": {"a": {"agent": "DQN", "randomize": {"force_scale": [2, 3]}}}}
    source = SOURCE.replace("env, pay", "env, lambda r: r + 0 * (env.unwrapped.force_mag > 11)")
    write(source)
    run_experiment(experiment, tmp_path)
    write(source.replace("r + 0 *", "r + 5 *"))
    with pytest.raises(ValueError, match="same seeds and actions"):
        run_experiment(experiment, tmp_path)


@pytest.mark.parametrize("options", [{"deterministic": False}, {"stagger": True, "seed": 5}])
def test_an_unchanged_env_that_draws_from_a_global_generator_resumes(write, tmp_path, options):
    write(SOURCE.replace("1.0 * reward", "np.random.random()"))
    experiment = OWN | {"sweep": OWN["sweep"] | options}
    first, again = (run_experiment(experiment, tmp_path).episodes for _ in range(2))
    assert_frame_equal(first, again)


def test_an_env_that_never_repeats_is_swept_again(write, tmp_path):
    write(SOURCE.replace("1.0 * reward", "np.random.default_rng().random()"))
    run_experiment(OWN, tmp_path)
    before = models(tmp_path)
    write(SOURCE.replace("1.0 * reward", "-np.random.default_rng().random()"))
    with pytest.warns(UserWarning, match="Sweeping robust, seed 0 again.*does not repeat"):
        assert (run_experiment(OWN, tmp_path).episodes["episode_return"] < 0).all()
    assert models(tmp_path) == before


def test_an_env_that_counts_its_calls_raises_no_alarm(write, tmp_path):
    write(SOURCE.replace("def make():", "made = []\ndef make():\n    made.append(1)"))
    first, again = (run_experiment(OWN, tmp_path).episodes for _ in range(2))
    assert_frame_equal(first, again)


def stored(version, tmp_path):
    folder = shutil.copytree(FIXTURES / f"experiment-{version}", tmp_path / "experiment")
    experiment = json.loads((folder / "experiment.json").read_text())
    assert experiment.pop("format_version") == version
    return experiment, folder


def test_a_format_1_folder_resumes_and_says_that_it_was_trained_without_keep_best(tmp_path):
    experiment, folder = stored(1, tmp_path)
    before, saved = models(folder), Report.load(folder).episodes
    for _ in range(2):
        with pytest.warns(UserWarning, match="earlier release's defaults.*seed 0.*--overwrite"):
            assert_frame_equal(run_experiment(experiment, folder).episodes, saved)
    assert (models(folder), len(list(folder.glob("runs/*/sweep-*")))) == (before, 1)
    assert Policy.load(next(folder.glob("runs/*/model.zip"))).model.radius == 0.2

    with pytest.warns(UserWarning, match=r"defaults.*seed 0\. ") as caught:  # and not seed 1
        run_experiment({**experiment, "seeds": 2, "sweep": OTHER_SWEEP}, folder)
    assert len(caught) == 1
    assert before.items() < models(folder).items()


@pytest.mark.parametrize("version", [2, 3])
def test_a_later_folder_opens_with_nothing_to_redo_and_says_that_defaults_changed(
    tmp_path, version
):
    experiment, folder = stored(version, tmp_path)
    before, saved = models(folder), Report.load(folder).episodes
    with pytest.warns(
        UserWarning, match="earlier release's defaults.*seed 0.*--overwrite"
    ) as caught:
        assert_frame_equal(run_experiment(experiment, folder).episodes, saved)
    assert len(caught) == 1
    assert (models(folder), len(list(folder.glob("runs/*/sweep-*")))) == (before, 1)


def test_the_steps_that_keep_best_spends_are_recorded(tmp_path, monkeypatch):
    monkeypatch.setattr("robust_agents.deep.keeping.SHORTEST_GAP", 20)
    run_experiment(tiny(seeds=1, total_timesteps=100), tmp_path)
    (run,) = tmp_path.glob("runs/*")
    record = json.loads((run / "training.json").read_text())
    assert (record["steps"], record["keep_best"]) == (100, True)
    assert record["check_steps"] == Policy.load(run / "model.zip").model.check_steps > 0
