"""Listed worlds, parts, envs that serve many worlds, and worlds that diverge."""

import math

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from pandas.testing import assert_frame_equal

from robust_gym import Param, Perturb, Report, sweep
from tests.helpers import CARTPOLE, Echo, echo, lean, set_drag

UPPER, FORE = "upper arm", "$\\fore{/arm:1$"
ARM = f"""
<mujoco><worldbody>
  <body name="{UPPER}"><joint name="shoulder" axis="0 1 0"/><geom size=".1" mass="2"/>
    <body name="{FORE}" pos=".3 0 0"><geom size=".1" mass="3"/></body>
</body></worldbody><actuator><motor joint="shoulder"/></actuator></mujoco>"""


class Scales(gym.Env):
    """One step, which pays the mass of an arm: 2 for its upper part, and 3 for its fore."""

    observation_space, action_space = spaces.Box(0, 1), spaces.Box(-1, 1)

    def __init__(self):
        mujoco = pytest.importorskip("mujoco")
        self.model = mujoco.MjModel.from_xml_string(ARM)
        self.data = mujoco.MjData(self.model)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), self.model.body_mass.sum(), True, False, {}


def rest(observation):
    return np.zeros(1, np.float32)


def texts(figure):
    """Every label as it is drawn. Drawing fails if a name is read as mathematics."""
    figure.draw_without_rendering()
    labels = figure.findobj(lambda artist: hasattr(artist, "get_text"))
    return {label.get_text().replace("\\$", "$") for label in labels}


WORLDS = {
    "as built": {},
    "=heavy": {"mass_scale": 2},
    "$\\odd{$": {f"mass_scale:{UPPER}": 0.5, f"mass_scale:{FORE}": 3},
    "007": {"mass_scale:1": 4},
}


@pytest.mark.parametrize("named", [True, False])
def test_listed_worlds_with_parts_are_scored_saved_and_drawn(named, tmp_path):
    worlds = WORLDS if named else list(WORLDS.values())
    names = list(WORLDS) if named else ["0", "1", "2", "3"]
    report = sweep(rest, Scales, worlds=worlds, episodes=2, output=tmp_path)
    loaded = Report.load(tmp_path)
    assert_frame_equal(loaded.episodes, report.episodes)
    summary = loaded.summary()
    assert list(summary["world"]) == names
    assert list(summary["mean"]) == pytest.approx([5, 10, 10, 11])
    assert list(summary[f"mass_scale:{UPPER}"]) == [1, 1, 0.5, 4]  # by name or index, one column
    assert all(name in str(loaded) for name in names)
    assert texts(loaded.plot()) >= set(names)
    with pytest.raises(ValueError, match="needs a grid"):
        loaded.breaking_point(1)


@pytest.mark.parametrize("cross", [False, True])
def test_the_names_of_parts_stay_text(cross, tmp_path):
    grid = {f"mass_scale:{UPPER}": [1, 2], f"mass_scale:{FORE}": [1, 2]}
    sweep(rest, Scales, grid, cross=cross, episodes=2, output=tmp_path)
    report = Report.load(tmp_path)
    assert list(report.summary()["mean"]) == pytest.approx([5, 8, 7, 10] if cross else [5, 7, 5, 8])
    found = report.breaking_point(7.5, higher_is_better=False).fillna(-1)
    assert found[["parameter", "first_fail"]].to_numpy().tolist() == [
        [f"mass_scale:{UPPER}", -1],
        [f"mass_scale:{FORE}", 2],
    ]
    assert texts(report.plot()) >= set(grid)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"worlds": []}, "one or more worlds"),
        ({"worlds": {"force_scale": 2}}, "a dict of parameters"),
        ({"worlds": {"icy": {"ice": 1}}}, r"worlds\['icy'\].*Unknown parameter 'ice'"),
        ({"worlds": [{}], "grid": {"force_scale": [1]}}, "not both"),
        ({"worlds": [{}], "cross": True}, "does not go with worlds"),
    ],
)
def test_bad_worlds(arguments, message):
    with pytest.raises(ValueError, match=message):
        sweep(lean, CARTPOLE, **arguments)


class Batched:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return (observation[:, 2] > 0).astype(int), None


@pytest.mark.parametrize("policy", [lean, Batched()])
def test_rows_do_not_depend_on_the_worlds_before(policy):
    worlds = {
        "late": {"action_delay": 2, "length_scale": 3},
        "noisy": {"obs_noise": 0.1, "action_noise": 0.3},
        "weak": {"force_scale": 0.3},
        "nominal": {},
    }

    def lengths(names, **options):
        listed = {name: worlds[name] for name in names}
        rows = sweep(policy, CARTPOLE, worlds=listed, episodes=3, **options).episodes
        return rows.groupby("world")["length"].agg(list).to_dict()

    alone = {name: lengths([name])[name] for name in worlds}
    assert len({tuple(each) for each in alone.values()}) == 4
    assert lengths(worlds, batch_size=2) == lengths(reversed(worlds), batch_size=2) == alone


class Tiring(gym.Wrapper):
    """Pays the number of steps that it has ever taken."""

    steps = 0

    def step(self, action):
        observation, _, *rest = self.env.step(action)
        self.steps += 1
        return observation, self.steps, *rest


def test_an_env_that_may_keep_state_is_new_for_each_episode_unless_it_says_otherwise():
    def returns(**metadata):
        def make():
            env = Tiring(echo(2))
            env.metadata = {**env.metadata, **metadata}
            return env

        rows = sweep(lambda o: 0, make, {"action_noise": [0, 1]}, episodes=2).episodes
        return list(rows["episode_return"])

    assert returns() == [3, 3, 3, 3]
    assert returns(reusable=True) == [3, 7, 11, 15]


class Fragile(Echo):
    """Above a drag of 1, odd episodes go wrong at their second step."""

    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def reset(self, *, seed=None, options=None):
        self.odd = bool(seed and seed % 2)
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.drag > 1 and self.odd and self.time == 2:
            observation, reward = self.fault(observation, reward)
        return observation, reward, *rest


@pytest.mark.parametrize(
    "fault",
    [
        lambda observation, reward: (observation * math.nan, reward),
        lambda observation, reward: (observation, math.nan),
        lambda observation, reward: (observation, math.inf),
        lambda observation, reward: (observation, math.exp(1e4)),
    ],
    ids=["NaN observation", "NaN reward", "infinite reward", "overflow"],
)
def test_a_diverged_episode_has_no_return_and_fails_its_world(fault, tmp_path):
    def make():
        return Perturb(gym.wrappers.TimeLimit(Fragile(fault), 3), {"drag": Param(set_drag, 0.1)})

    with pytest.warns(UserWarning, match="2 of 12 episodes diverged"):
        sweep(lambda o: 0, make, {"drag": [0.1, 1, 2]}, episodes=4, output=tmp_path)
    report = Report.load(tmp_path)
    assert list(report.episodes["episode_return"].fillna(-1)) == [3] * 8 + [3, -1, 3, -1]
    assert list(report.episodes["diverged"]) == [False] * 8 + [False, True, False, True]
    for metric in "episode_return", "length":
        summary = report.summary(metric, higher_is_better=True).fillna(-1)
        assert (list(summary["mean"]), list(summary["diverged"])) == ([3, 3, -1], [0, 0, 2])
    for threshold, higher in (0, True), (9, False):
        found = report.breaking_point(threshold, higher_is_better=higher)
        assert found[["last_pass", "first_fail"]].to_numpy().tolist() == [[1, 2]]
    heading, *_, last, _ = (line.split() for line in str(report).splitlines())
    printed = dict(zip(heading, last, strict=True))
    assert [printed[name] for name in ("value", "mean", "cvar", "diverged")] == ["2", "-", "-", "2"]


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize(
    "arguments",
    [
        {"grid": {"action_noise": [0, 1]}},
        {"grid": {"action_noise": [0, 1], "obs_delay": [0, 1]}, "cross": True},
        {"worlds": [{}, {"action_noise": 1}]},
    ],
)
def test_a_report_in_which_everything_diverged_prints_and_plots(arguments):
    report = sweep(lambda o: 0, lambda: echo(1, reward=math.nan), episodes=2, **arguments)
    assert report.summary()["mean"].isna().all()
    assert "diverged" in str(report)
    assert "episode_return" in texts(report.plot())
