"""The names of stored folders. The literal ones come from the release that wrote format 1."""

from collections import namedtuple

import pytest

from robust_agents.experiments.runs import sweep_key
from robust_agents.experiments.spec import SweepTable
from robust_agents.experiments.training import FIRST_TRAINING_FIELDS, Training

PLAIN = Training("CartPole-v1", {}, "DQN", None, {}, {}, 1000, 0)
FULL = Training(
    env="my.envs:make",
    params={"mass_scale": 2.0},
    agent="my:Agent",
    preset="paper",
    settings={"tau": 0.5, "policy_kwargs": {"net_arch": [8]}},
    randomize={"length_scale": [0.5, 2], "force_scale": [1, 2]},
    total_timesteps=None,
    seed=7,
)
FULL_SWEEP = {
    "grid": {"length_scale": [1, 2], "force_scale": [0.5]},
    "episodes": 3,
    "seed": 1,
    "deterministic": False,
    "cross": True,
    "info_keys": ["x"],
    "max_episode_steps": 9,
    "batch_size": 2,
}


@pytest.mark.parametrize(
    ("training", "key"), [(PLAIN, "DQN-seed0-a96677b6367c"), (FULL, "Agent-seed7-08b637caa957")]
)
def test_a_later_training_field_counts_only_where_it_is_set(training, key):
    defaults = [*Training._field_defaults.values(), 1]
    later = namedtuple("later", [*Training._fields, "added"], defaults=defaults)
    assert training.key == Training.key.fget(later(*training)) == key
    assert Training.key.fget(later(*training, added=4)) != key


def test_every_later_training_field_has_a_default():
    assert set(Training._fields) - set(Training._field_defaults) == FIRST_TRAINING_FIELDS


@pytest.mark.parametrize(
    ("table", "key"),
    [
        ({"grid": {"action_noise": [0, 0.4]}}, "sweep-437b232e2ea3"),
        (FULL_SWEEP, "sweep-204fc040e709"),
    ],
)
def test_a_later_sweep_field_counts_only_where_it_is_set(table, key):
    class Later(SweepTable):
        added: int = 1

    assert sweep_key(SweepTable(**table)) == sweep_key(Later(**table)) == key
    assert sweep_key(Later(**table, added=1)) == key != sweep_key(Later(**table, added=2))
