import os
import shutil
import subprocess
import sys
import time

import pytest
import torch as th
from pandas.testing import assert_frame_equal
from stable_baselines3.common.buffers import ReplayBuffer

from robust_agents import RFLTV, run_experiment
from robust_gym import Report, sweep
from tests.experiments import cases
from tests.experiments.cases import SMALL, mixed, models, tiny
from tests.helpers import CARTPOLE, FIXTURES, ROOT


def test_rows_are_labelled_and_equal_training_by_hand(tmp_path):
    report = run_experiment(mixed(), tmp_path)
    rows = report.episodes
    assert rows["policy"].unique().tolist() == ["=robust radius=0.0", "=robust radius=0.15", "a/b"]
    labels = ["agent", "run", "train_seed", "setting.radius", "setting.policy_kwargs.net_arch"]
    assert rows.loc[12, labels].tolist() == ["RFLTV", 1, 3, 0.15, "[8]"]
    assert_frame_equal(Report.load(tmp_path).episodes, rows)

    model = RFLTV("MlpPolicy", CARTPOLE, seed=3, **SMALL).learn(60)
    saved = [RFLTV.load(path) for path in tmp_path.glob("runs/RFLTV-seed3-*/model.zip")]
    same = [th.equal(*(m.q_net(th.ones(1, 4)) for m in (model, other))) for other in saved]
    assert sorted(same) == [False, True]
    by_hand = sweep(model, CARTPOLE, {"action_noise": [0, 0.4]}, episodes=2).episodes
    assert rows["episode_return"][12:16].tolist() == by_hand["episode_return"].tolist()


def test_an_agent_can_have_seeds_of_its_own(tmp_path):
    agents = {"own": {"agent": "RFLTV", "seeds": [5]}, "shared": {"agent": "RFLTV"}}
    rows = run_experiment(tiny(agents=agents, seeds=2), tmp_path).episodes
    assert rows.groupby("policy")["train_seed"].agg(set).tolist() == [{5}, {0, 1}]


def test_randomize_and_params_reach_the_env(tmp_path):
    def last_observation(name, params=None, **table):
        agents = {"a": {"agent": "RFLTV", **table}}
        experiment = tiny(agents=agents, seeds=1, total_timesteps=5, params=params or {})
        run_experiment(experiment, tmp_path / name)
        (path,) = (tmp_path / name).glob("runs/*/model.zip")
        return RFLTV.load(path, force_reset=False)._last_obs.tolist()

    drawn = last_observation("drawn", randomize={"length_scale": [2, 2]})
    assert drawn == last_observation("fixed", {"length_scale": 2}) != last_observation("nominal")


def test_a_rerun_does_only_what_is_missing_and_never_mixes(tmp_path):
    run_experiment(tiny(seeds=1), tmp_path)
    first = models(tmp_path)
    renamed = {"other": {"agent": "RFLTV", "settings": SMALL}}
    other_sweep = {"episodes": 3, "grid": {"force_scale": [0.5]}}
    rows = run_experiment(tiny(seeds=2, agents=renamed, sweep=other_sweep), tmp_path).episodes
    assert (len(rows), set(rows["parameter"]), len(models(tmp_path))) == (6, {"force_scale"}, 2)
    assert first.items() <= models(tmp_path).items()

    rows = run_experiment(tiny(seeds=1, total_timesteps=30), tmp_path).episodes
    assert (len(rows), len(models(tmp_path))) == (4, 3)
    run_experiment(tiny(seeds=1), tmp_path, overwrite=True)
    assert not first.items() & models(tmp_path).items()
    assert len(list(tmp_path.glob(f"runs/{next(iter(first))}/sweep-*"))) == 1


def test_a_failed_run_is_reported_and_tried_again(tmp_path, monkeypatch, request):
    request.addfinalizer(lambda: th.set_num_threads(1))
    th.set_num_threads(2)
    experiment = tiny(f"{cases.__name__}:Fails")
    with pytest.warns(UserWarning, match="robust, seed 1: RuntimeError: the simulator broke"):
        report = run_experiment(experiment, tmp_path)
    assert th.get_num_threads() == 2
    assert (set(report.episodes["train_seed"]), len(report.settings["failed"])) == ({0, 2}, 1)
    assert "misbehave" in next(tmp_path.glob("runs/*/error.txt")).read_text()
    with pytest.raises(ValueError, match="Every run failed"), pytest.warns(UserWarning, match="1"):
        run_experiment({**experiment, "seeds": [1]}, tmp_path)

    monkeypatch.setenv("REPAIRED", "1")
    assert set(run_experiment(experiment, tmp_path).episodes["train_seed"]) == {0, 1, 2}
    assert not list(tmp_path.glob("runs/*/error.txt"))


def test_an_overwrite_that_stops_part_way_is_finished_by_the_next_run(tmp_path, monkeypatch):
    experiment = tiny(f"{cases.__name__}:IsInterrupted")
    monkeypatch.setenv("REPAIRED", "1")
    run_experiment(experiment, tmp_path)
    old = models(tmp_path)
    with monkeypatch.context() as broken:
        broken.delenv("REPAIRED")
        with pytest.raises(KeyboardInterrupt):
            run_experiment(experiment, tmp_path, overwrite=True)
    redone = models(tmp_path).items() - old.items()
    run_experiment(experiment, tmp_path)
    assert len(redone) == 1
    assert redone <= models(tmp_path).items()
    assert not old.items() & models(tmp_path).items()


def test_the_sweeps_time_limit_replaces_the_ids(tmp_path):
    longer = {"episodes": 1, "grid": {"action_noise": [1]}, "max_episode_steps": 250}
    experiment = tiny(env="RobustMountainCar-v0", seeds=1, sweep=longer)
    assert run_experiment(experiment, tmp_path).episodes["length"].item() == 250


def test_ctrl_c_keeps_finished_runs(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        run_experiment(tiny(f"{cases.__name__}:IsInterrupted"), tmp_path)
    assert len(models(tmp_path)) == len(list(tmp_path.glob("runs/*/sweep-*/report.json"))) == 1


@pytest.mark.slow
def test_after_sigkill_it_repeats_nothing_and_ends_the_same(tmp_path, monkeypatch):
    experiment = tiny(f"{cases.__name__}:Hangs")
    code = f"import robust_agents; robust_agents.run_experiment({experiment}, 'out')"
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, env=environment) as process:
        while not (tmp_path / "hanging").exists() and process.poll() is None:
            time.sleep(0.05)
        process.kill()
    before = models(tmp_path / "out")
    monkeypatch.setenv("REPAIRED", "1")
    resumed, whole = (run_experiment(experiment, tmp_path / name) for name in ("out", "whole"))
    assert len(before) == 1
    assert before.items() <= models(tmp_path / "out").items()
    assert_frame_equal(resumed.episodes, whole.episodes)


def test_other_results_and_newer_formats_are_left_alone(tmp_path):
    shutil.copytree(FIXTURES / "report-1", tmp_path, dirs_exist_ok=True)
    with pytest.raises(FileExistsError, match=r"episodes\.csv exists"):
        run_experiment(tiny(), tmp_path)
    (tmp_path / "experiment.json").write_text('{"format_version": 99}')
    with pytest.raises(ValueError, match="format 99"):
        run_experiment(tiny(), tmp_path)


def test_a_model_is_swept_without_its_replay_buffer(tmp_path, monkeypatch):
    run_experiment(tiny(seeds=1), tmp_path)
    built, build = [], ReplayBuffer.__init__
    monkeypatch.setattr(ReplayBuffer, "__init__", lambda *a, **k: built.append(build(*a, **k)))
    run_experiment(tiny(seeds=1, sweep={"episodes": 1, "grid": {"action_noise": [0]}}), tmp_path)
    assert len(built) == 1  # when the settings are checked
