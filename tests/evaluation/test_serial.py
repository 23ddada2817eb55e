"""A simulator that only says how to play one episode goes through every analysis."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

import robust_gym
from robust_gym.core.checks import NON_NEGATIVE
from robust_gym.evaluation.serial import SerialSimulator
from robust_gym.evaluation.simulator import Options, Recording
from robust_gym.parameters.knobs import Knobs
from robust_gym.parameters.param import Knob
from robust_gym.policies.actor import Interface


class Rowing(SerialSimulator):
    """Five strokes, each of which gains the action less the current."""

    name, steps_per_second = "rowing", 1.0
    knobs = Knobs(current=Knob(0.0, NON_NEGATIVE, usual=(0.0, 2.0)), fog=Knob(0.0, NON_NEGATIVE))
    interface = Interface(spaces.Box(0, 1, (1,)), spaces.Box(-1, 1, (1,)))
    requirements = ("episode_return >= 0",)

    def episode(self, actor, world, seed, most_steps):
        rng, memory, strokes = np.random.default_rng(seed), actor.start(1, seed), []
        for step in range(min(5, most_steps or 5)):
            actions, memory = actor.act(rng.random((1, 1)), memory, np.array([step == 0]))
            strokes.append(float(actions[0][0]))
        actor.finish(memory)
        rewards = np.array(strokes) - world["current"]
        trace = {"step": 1 + np.arange(len(rewards)), "reward": rewards, "return": rewards.cumsum()}
        row = {"episode_return": float(rewards.sum()), "length": len(rewards), "terminated": False}
        return Recording(row, pd.DataFrame(trace), {})


def pull(observation):
    return np.ones(1)


def flail(observation):
    return np.random.uniform(-1, 1, 1)


def test_an_audit_finds_where_it_breaks_and_writes_its_page(tmp_path):
    page = tmp_path / "audit.html"
    robust_gym.audit(pull, Rowing(), episodes=600, output=page, progress=False)
    assert "rowing draws no pictures" in page.read_text()
    found = robust_gym.find_failure(pull, Rowing(), progress=False)
    assert 1 < found.params["current"] < 1.2


def test_a_random_policys_episode_follows_from_its_seed_alone():
    rows = robust_gym.sweep(flail, Rowing(), {"current": [0.5]}, episodes=3, seed=7).episodes
    again = robust_gym.replay(flail, Rowing(), {"current": 0.5}, seed=9).row
    assert rows["episode_return"].nunique() == 3
    assert rows["episode_return"][2] == again["episode_return"]


def test_a_time_limit_holds_for_one_call_only():
    rowing = Rowing()
    assert robust_gym.replay(pull, rowing, max_episode_steps=2).row["length"] == 2
    assert rowing.options == Options()


def test_a_parameter_without_a_usual_range_is_refused_only_by_name():
    assert Rowing().usual_ranges() == Rowing().usual_ranges("*") == {"current": (0.0, 2.0)}
    with pytest.raises(ValueError, match="fog has no usual range"):
        Rowing().usual_ranges("fog")


def test_a_sweep_does_not_resume_with_other_actions_of_the_same_return(tmp_path):
    class Interrupted(Rowing):
        def episode(self, actor, world, seed, most_steps):
            if world["current"]:
                raise KeyboardInterrupt
            return super().episode(actor, world, seed, most_steps)

    class Strokes:
        def __init__(self, *strokes):
            self.left = list(strokes)

        def __call__(self, observation):
            return np.array([self.left.pop()], float)

    def sweep(policy, simulator):
        return robust_gym.sweep(policy, simulator, {"current": [0, 1]}, episodes=1, output=tmp_path)

    with pytest.raises(KeyboardInterrupt):
        sweep(Strokes(1, 0, 0, 0, 0), Interrupted())
    with pytest.raises(FileExistsError, match="now plays otherwise"):
        sweep(Strokes(0, 0, 0, 0, 1), Rowing())
    assert sweep(Strokes(1, 0, 0, 0, 0), Rowing()).episodes["episode_return"].tolist() == [1, -4]
