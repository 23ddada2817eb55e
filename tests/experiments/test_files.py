import numpy as np
import pytest
import torch as th
from hypothesis import given
from hypothesis import strategies as st

from robust_agents import run_experiment
from robust_agents.experiments.runs import list_runs
from robust_agents.experiments.spec import read_experiment
from tests.experiments.cases import tiny
from tests.helpers import ROOT

TEXT = (ROOT / "examples" / "experiment.toml").read_text()


def trainings(source):
    return [run.training for run in list_runs(read_experiment(source))]


def test_the_example_reads_the_same_as_windows_saves_it(tmp_path):
    path = tmp_path / "experiment.toml"
    path.write_text(TEXT.replace("50_000", "5e4"), "utf-8-sig", newline="\r\n")
    assert trainings(path) == trainings(ROOT / "examples" / "experiment.toml")
    assert len(trainings(path)) == 9
    path.write_text(TEXT, "utf-16")
    with pytest.raises(ValueError, match="UTF-8"):
        read_experiment(path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("seeds = 3", "seeds = three", "line 3"),
        ("[0.5, 2, 4] }", "[0.5, 2, 4", "line 17"),
        ("seeds", "Seeds", "Did you mean 'seeds'"),
        ("seeds = 3", "seeds = [1, 1]", "different seeds"),
        ("seeds = 3", "seeds = 1_000_000_000_000", r"\[1, 10000\]"),
        ("seeds = 3", "seeds = 9000", "27,000 runs, and the limit is 10,000"),
        ("episodes = 100", "episodes = 1_000_000", "limit is 20,000,000"),
        ("episodes = 100", "episodes = 100\nevery = 1", "50,000 snapshots.*limit is 10,000"),
        ("episodes = 100", 'episodes = "100"', "sweep.episodes: .*integer"),
        ("episodes = 100", "episode = 100", "sweep: .*Did you mean 'episodes'"),
        ("total_timesteps = 50_000", "", "total_timesteps is missing"),
        ('agent = "PPO"', "", "agents.randomized.agent is missing"),
        ('"PPO"', '"PP0"', "agents.randomized: .*Did you mean 'PPO'"),
        ('"PPO"', '"SAC"', "SAC cannot be built"),
        ('"PPO"', '"PPO"\npreset = "paper"', "is for DQN"),
        ('"RFLTV"', '"RFLTV"\npreset = "papers"', "Did you mean 'paper'"),
        ("radius", "raduis", "Did you mean 'radius'"),
        ("0.0, 0.15", "0.0, 1.5", "radius must be"),
        ("0.0, 0.15", "0.1, 0.1", "one name"),
        ("[0.0, 0.15]", "0.1", "grid.radius must list"),
        ("settings = {", "settings = { radius = 0,", "both settings and grid"),
        ("net_arch", "netarch", "netarch"),
        ("randomize = { length_scale", "randomize = { lenght_scale", "Did you mean 'length_scale'"),
        ("action_noise", "action-noise", "sweep: .*Did you mean 'action_noise'"),
        ("RobustCartPole", "RobustCartpole", "Did you mean.*RobustCartPole"),
        ("[sweep]", "[[sweep]]", "sweep: must be a table"),
        ("# robust-gym", "#" * 10**6, "larger than the limit"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_before_anything_is_written(tmp_path, old, new, message):
    (tmp_path / "experiment.toml").write_text(TEXT.replace(old, new))
    with pytest.raises(ValueError, match=message):
        run_experiment(tmp_path / "experiment.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_dict_takes_arrays_but_no_objects():
    def with_grid(**grid):
        return tiny(agents={"a": {"agent": "RFLTV", "grid": grid}}, seeds=range(1))

    radii = [run.settings["radius"] for run in trainings(with_grid(radius=np.array([0, 0.5])))]
    assert radii == [0, 0.5]
    with pytest.raises(ValueError, match="subclass"):
        trainings(with_grid(policy_kwargs={"activation_fn": [th.nn.Tanh]}))


@pytest.mark.parametrize("levels", [{"dual_net_arch": [[4]]}, [{"dual_net_arch": [4]}]])
def test_a_preset_settings_and_a_grid_merge(levels):
    table = {"agent": "RFLTV", "preset": "paper", "settings": {"tau": 0.5}}
    experiment = tiny(agents={"a": {**table, "grid": {"policy_kwargs": levels}}})
    run = list_runs(read_experiment(experiment))[0]
    model = run.build(run.make_env())
    assert (model.tau, model.batch_size, run.training.total_timesteps) == (0.5, 256, None)
    assert (model.policy.net_arch, model.policy.dual_net_arch) == ([128, 128], [4])


@given(st.permutations([("tau", 0.5), ("gamma", 0.9), ("radius", 0.1)]), st.floats(0.2, 0.9))
def test_a_runs_folder_follows_its_settings_and_not_their_order(items, radius):
    first = trainings(tiny(seeds=1))[0]._replace(settings=dict(sorted(items)))
    assert first.key == first._replace(settings=dict(items)).key
    assert first.key != first._replace(settings={**dict(items), "radius": radius}).key


@pytest.mark.parametrize(
    ("settings", "message"), [({"n_steps": "1k"}, "n_steps.*text '1k'"), ({"device": "gpu"}, "gpu")]
)
def test_a_setting_that_would_fail_later_is_refused(settings, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        run_experiment(tiny(agents={"a": {"agent": "PPO", "settings": settings}}), tmp_path)
