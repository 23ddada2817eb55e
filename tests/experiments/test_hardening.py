import math
from types import SimpleNamespace

import pandas as pd
import pytest
from stable_baselines3 import A2C

from robust_agents import Policy, harden
from robust_agents.cli.main import app
from robust_agents.experiments import hardening
from robust_agents.experiments.hardening import Hardened, best_runs
from robust_gym import sweep
from tests.experiments import cases
from tests.experiments.cases import SMALL, models
from tests.helpers import CARTPOLE

RANGES = {"force_scale": (0.5, 2), "action_noise": (0, 0.3)}
QUICK = {"total_timesteps": 40, "settings": SMALL, "worlds": 6}


@pytest.mark.slow
def test_it_tries_each_recipe_scores_afresh_and_resumes(tmp_path):
    result = harden("RFLTV", CARTPOLE, RANGES, output=tmp_path, seeds=1, **QUICK)
    names = result.table["recipe"].tolist()
    assert names[:4] == ["plain", "randomized", "randomized late", "randomized with history"]
    assert names[4:] == ["radius 0.05", "radius 0.15"]
    assert result.report.episodes.query("policy == 'plain'")["setting.radius"].eq(0).all()
    shifted = result.report.episodes.query("world.str.startswith('shifted')")
    means = shifted.groupby("policy", sort=False)["episode_return"].mean()
    assert result.table["shifted"].tolist() == means.tolist()
    assert len(list(tmp_path.glob("runs/*/sweep-*"))) == 2 * len(names)
    assert len(sweep(result.policy, CARTPOLE, worlds=[{}], episodes=1).episodes) == 1

    before = models(tmp_path)
    again = harden("RFLTV", CARTPOLE, RANGES, output=tmp_path, seeds=1, **QUICK)
    assert (models(tmp_path), str(again)) == (before, str(result))


def test_robustppo_trains_plainly_in_the_nominal_world_and_then_over_the_ranges(tmp_path):
    settings = {"n_envs": 2, "n_steps": 16, "batch_size": 16, "policy_kwargs": {"net_arch": [8]}}
    options = QUICK | {"settings": settings, "seeds": 1, "worlds": 2}
    result = harden("RobustPPO", CARTPOLE, RANGES, output=tmp_path, **options)
    assert result.table["recipe"].tolist() == ["plain", "randomized", "radius 0.25", "radius 0.5"]
    trained = [Policy.load(path).model for path in tmp_path.glob("runs/*/model.zip")]
    found = sorted((model.radius, len(model.ranges), model.n_envs) for model in trained)
    assert found == [(0, 0, 2), (0, 2, 2), (0.25, 2, 2), (0.5, 2, 2)]


@pytest.mark.parametrize(
    ("tolerance", "seed", "eligible"), [(0, 1, False), (0.1, 0, True), (0.5, 1, True)]
)
def test_a_run_must_keep_the_nominal_return(tolerance, seed, eligible):
    """Plain training averages 0, and a random policy -100."""
    rows = [("plain", 0, 5, 1), ("plain", 1, -5, 0), ("a", 0, -9, 2), ("a", 1, -40, 3)]
    scores = pd.DataFrame(rows, columns=["recipe", "seed", "nominal", "shifted"]).assign(diverged=0)
    best = best_runs(scores, random=-100, tolerance=tolerance)
    assert best[["seed", "eligible"]].to_numpy().tolist() == [[0, True], [seed, eligible]]


@pytest.mark.parametrize(("fresh", "held"), [(-153.6, False), (-140, True)])
def test_it_says_when_the_winners_lead_is_gone_on_fresh_worlds(fresh, held):
    table = pd.DataFrame({"recipe": ["plain", "late"], "shifted": [-152.3, fresh]})
    result = Hardened(policy=None, recipe="late", table=table, report=None, failed=[])
    assert ("did not hold" in " ".join(str(result).split())) != held


def test_a_recipe_that_crashes_is_listed_and_plain_can_win(tmp_path):
    recipes = {"broken": {"agent": f"{cases.__name__}:Fails", "seeds": [1]}}
    with pytest.warns(UserWarning, match="the simulator broke"):
        result = harden("RFLTV", CARTPOLE, RANGES, output=tmp_path, recipes=recipes, **QUICK)
    assert result.recipe == "plain"
    assert "Plain training wins" in str(result)
    assert "Failed: broken, seed 1" in str(result)
    assert len(models(tmp_path)) == 2


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"recipes": {"a": {}, "b": {"settings": {"radios": 1}}}}, "agents.b.*radios"),
        ({"recipes": {"a": {"grid": {"radius": [0.1]}}}}, "has a grid"),
        ({"recipes": ["plain"]}, "map names"),
        ({"env": lambda: None}, "top level of a module"),
        ({"ranges": {"force_scale": (2, 3)}}, "nominal"),
        ({"tolerance": -1}, "tolerance"),
        ({"worlds": 10**9}, r"worlds.*85,?000"),
        ({"seeds": 10**9}, r"seeds.*10,?000"),
        ({"seeds": range(10**30)}, "limit is 100,000"),
        ({"recipes": {"a": {"history": 10**9}}}, "1,?000"),
        ({"recipes": {"a": {"n_envs": 10**9}}}, "1,?024"),
    ],
)
def test_everything_is_checked_before_any_training(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        harden(**{"agent": "RFLTV", "env": CARTPOLE, "output": tmp_path, **QUICK, **changes})
    assert not models(tmp_path)


def test_a_run_that_diverges_never_wins_by_the_returns_of_its_other_episodes():
    episodes = pd.DataFrame(
        {
            "policy": ["plain"] * 4 + ["wild"] * 4,
            "train_seed": 0,
            "world": ["nominal 0", "nominal 1", "shifted 0", "shifted 1"] * 2,
            "episode_return": [500, 500, 499, 499, 500, 500, 500, math.nan],
        }
    )
    ranked = hardening._ranked_scores(SimpleNamespace(episodes=episodes))
    best = best_runs(ranked, random=20, tolerance=0.05)
    assert hardening._best_first(best)["recipe"].tolist() == ["plain", "wild"]
    table = hardening._scores(episodes)
    assert table["diverged"].tolist() == [0, 1]
    assert table["shifted"].isna().tolist() == [False, True]


def test_it_takes_a_class_and_a_function(tmp_path):
    result = harden(A2C, cases.long_pole, None, 10, tmp_path, recipes={}, seeds=[4], worlds=2)
    assert isinstance(result.policy.model, A2C)
    assert result.table["seed"].tolist() == [4]


def test_the_command_saves_the_policy(tmp_path, capsys):
    line = f"harden A2C {CARTPOLE} --range force_scale --steps 10 --seeds 1 --worlds 2"
    app([*line.split(), "--set", "n_steps=2", "--output", str(tmp_path)], standalone_mode=False)
    assert "randomized late" in capsys.readouterr().out
    assert Policy.load(tmp_path / "policy.zip").model.n_steps == 2
