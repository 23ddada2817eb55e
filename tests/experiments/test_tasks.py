import math

import gymnasium as gym
import pytest
from pandas.testing import assert_frame_equal

from robust_agents import Backup, Policy, run_experiment
from robust_agents.cli.main import app
from robust_agents.experiments.runs import list_runs
from robust_agents.experiments.spec import read_experiment
from robust_gym import Report, sweep, usual_ranges
from tests.experiments.cases import SMALL, models, tiny
from tests.helpers import CARTPOLE

PPO_TABLE = {"agent": "PPO", "settings": {"n_steps": 16, "batch_size": 16, "n_epochs": 1}}


def two_tasks(**changes):
    pole = {
        "env": CARTPOLE,
        "score_range": [0, 20],
        "grid": {"length_scale": [1, 2]},
        "worlds": {"worn": {"force_scale": 0.7}},
        "find_failure": {"threshold": 21, "worlds": 21, "episodes": 1, "ranges": ["obs_delay"]},
    }
    swing = {"env": "Pendulum-v1", "total_timesteps": 32, "score_range": [-300, 0]}
    agents = {
        "ppo": PPO_TABLE | {"n_envs": 2, "normalize": True, "history": 2},
        "r_1": {"agent": "RFLTV", "settings": SMALL, "tasks": ["pole"]},
    }
    scoring = {"episodes": 2, "max_episode_steps": 20, "every": 30, "grid": {"action_noise": [0.1]}}
    tasks = {"pole": pole, "swing": swing}
    shared = {"seeds": 2, "total_timesteps": 64}
    return {"tasks": tasks, "agents": agents, "sweep": scoring, **shared, **changes}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    return run_experiment(two_tasks(), folder), folder


def test_each_task_has_its_own_agents_and_worlds(finished):
    report, folder = finished
    summary = report.summary()
    assert summary.groupby("task")["policy"].unique().map(list).tolist() == [
        ["ppo", "r_1"],
        ["ppo"],
    ]
    assert summary.query("task == 'swing'")["parameter"].tolist() == ["action_noise"]
    assert set(report.task("pole").episodes["world"].dropna()) == {"worn"}
    assert set(report.task("pole").episodes["distance"]) == {0}
    assert set(report.breaking_point(5)["task"]) == {"pole", "swing"}
    assert_frame_equal(Report.load(folder).summary(), summary)
    assert "swing" in str(report)
    assert len(report.plot().axes) == len(report.plot_learning().axes) == 2


def test_snapshots_give_learning_curves(finished):
    curve = [row for row in finished[0].settings["learning"] if row["policy"] == "r_1"]
    assert [row["timesteps"] for row in curve] == [30, 60, 64] * 2
    rows = finished[0].episodes.query("policy == 'r_1' and run == 1")
    assert curve[-1]["mean"] == rows["episode_return"].mean()


def test_a_model_is_saved_and_scored_with_its_preprocessing(finished):
    report, folder = finished
    policies = [Policy.load(path) for path in folder.glob("runs/PPO-seed0-*/model.zip")]
    (policy,) = (each for each in policies if isinstance(each.action_space, gym.spaces.Box))
    assert (policy.history, policy.model.n_envs) == (2, 2)
    assert policy.vec_normalize.obs_rms.count > 30
    again = sweep(policy, "Pendulum-v1", {"action_noise": [0.1]}, episodes=2, max_episode_steps=20)
    rows = report.episodes.query("task == 'swing' and run == 0")
    assert again.episodes["episode_return"].tolist() == rows["episode_return"].tolist()
    with pytest.raises(ValueError, match="history=2"):
        sweep(policy.model, "Pendulum-v1", {"obs_delay": [0]})


def test_one_task_can_run_alone(finished):
    before = models(finished[1])
    report = run_experiment(two_tasks(), finished[1], tasks=["swing"])
    assert set(report.episodes["task"]) == {"swing"}
    assert models(finished[1]) == before
    run_experiment(two_tasks(), finished[1])


def test_two_tasks_can_score_one_training(tmp_path):
    tasks = {name: {"env": CARTPOLE, "grid": {name: [1]}} for name in ("obs_delay", "force_scale")}
    experiment = {"tasks": tasks, "total_timesteps": 30, "agents": tiny()["agents"]}
    report = run_experiment(experiment | {"sweep": {"episodes": 1}}, tmp_path)
    assert report.episodes["parameter"].tolist() == list(tasks)
    assert len(models(tmp_path)) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env": CARTPOLE}, "inside tasks.pole"),
        ({"agents": {"a": {"agent": "DQN"}}}, "agents.a on tasks.swing.*Discrete"),
        ({"sweep": {"grid": {"pole_mass_scale": [1]}}}, "tasks.swing.*pole_mass_scale"),
        ({"sweep": {}}, "tasks.swing: grid is missing"),
        ({"agents": {"a": {"agent": "PPO", "tasks": ["poll"]}}}, "agents.a.*poll"),
        ({"agents": {"a": {"agent": "PPO", "randomize": "all"}}}, 'must be "usual"'),
        ({"agents": {"a": {"agent": "PPO", "randomize_after": 0.5}}}, "needs randomize"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_training(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        run_experiment(two_tasks(**changes), tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("patterns", [(), ("*_scale",)])
def test_randomisation_reaches_the_training_env(patterns):
    keys = {"randomize_chance": 0.25, "randomize_after": 0.5, "n_envs": 2}
    table = PPO_TABLE | keys | {"randomize": list(patterns) or "usual"}
    envs = list_runs(read_experiment(tiny(agents={"a": table})))[0].make_envs()
    assert envs.get_attr("ranges")[1] == usual_ranges(CARTPOLE, *patterns)
    assert [envs.get_attr(name)[0] for name in ("chance", "after", "log")] == [0.25, 15, True]


def test_parts_can_be_randomised_and_swept(tmp_path):
    table = PPO_TABLE | {"randomize": {"obs_bias:*": [-0.1, 0.1]}}
    scoring = {"episodes": 1, "grid": {"obs_gain:2": [0, 1]}}
    run_experiment(tiny(agents={"a": table}, seeds=1, sweep=scoring), tmp_path)
    assert Report.load(tmp_path).episodes["obs_gain:2"].tolist() == [0, 1]


class Mine(Backup):
    def dual_loss(self, g, batch, radius):
        return g**2

    def target(self, g, batch, radius):
        return batch.best


def test_a_backup_can_be_named(tmp_path):
    table = {"agent": "RFLTV", "settings": SMALL | {"backup": f"{__name__}:Mine"}}
    run_experiment(tiny(agents={"a": table}, seeds=1), tmp_path)
    assert isinstance(Policy.load(next(tmp_path.glob("runs/*/model.zip"))).model.backup, Mine)


@pytest.mark.slow
def test_a_user_adds_an_agent_to_the_benchmark(tmp_path):
    file = tmp_path / "mine.toml"
    app(["benchmark", str(file)], standalone_mode=False)
    shipped = read_experiment(file)
    assert len(list_runs(shipped)) == 5 * (5 * 5 + 3 * 4)
    mine = {"agent": "A2C", "total_timesteps": 10, "seeds": 2}
    experiment = shipped.model_dump(exclude_defaults=True) | {"agents": {"mine": mine}}
    report = run_experiment(experiment, tmp_path / "out", tasks=["CartPole"])
    assert "mine & $" in report.to_latex()
    assert math.isfinite(report.aggregate()["low"].item())
