import pytest
from PIL import Image
from stable_baselines3 import A2C

from robust_gym import replay, sweep
from tests.helpers import CARTPOLE, balance, echo, lean

WORLD = {"length_scale": 2.0, "action_noise": 0.2}


def test_it_plays_the_episode_that_a_sweep_played():
    rows = sweep(lean, CARTPOLE, worlds=[WORLD], episodes=3, seed=5, progress=False).episodes
    for seed, length in enumerate(rows["length"], start=5):
        run = replay(lean, CARTPOLE, WORLD, seed)
        assert run.row["length"] == len(run.trace) == run.trace["return"].iloc[-1] == length
        assert (run.params, run.seed) == (WORLD, seed)
    assert rows["length"].nunique() > 1


def test_max_episode_steps_and_info_keys():
    run = replay(lambda observation: 7, echo, max_episode_steps=4, info_keys=["drag"])
    assert (run.row["length"], run.row["drag"]) == (4, 0.1)
    assert "drag" in str(run)


def test_a_policy_that_samples_follows_the_seed():
    model = A2C("MlpPolicy", CARTPOLE, seed=0)
    sampled, again = (replay(model, CARTPOLE, deterministic=False).trace for _ in range(2))
    assert sampled.equals(again)
    assert not sampled.equals(replay(model, CARTPOLE).trace)


def test_its_film_is_not_replaced_unasked(tmp_path):
    run, path = replay(balance, CARTPOLE, max_episode_steps=5), tmp_path / "run.gif"
    path.write_text("mine")
    with pytest.raises(FileExistsError):
        run.save(path)
    with pytest.raises(ValueError, match=r"\.gif"):
        run.save(tmp_path / "run.mp4")
    assert path.read_text() == "mine"
    run.save(path, overwrite=True)
    with Image.open(path) as film:
        assert film.n_frames > 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"params": {"lenght_scale": 2}}, "Did you mean"),
        ({"params": {"length_scale": -1}}, "length_scale"),
        ({"seed": -1}, "seed"),
        ({"policy": [lean, balance]}, "one policy"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(ValueError, match=message):
        replay(**{"policy": lean, "env": CARTPOLE} | changes)
