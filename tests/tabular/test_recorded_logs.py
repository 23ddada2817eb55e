"""Logs as people record them give the clean log's guarantee, or a refusal that names the cause."""

import itertools
import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robust_agents.cli.main import app
from robust_gym.tabular import TabularEnv, TabularMDP, from_log, policy_value, solve, worst_case_mdp
from robust_gym.tabular.planner import bellman
from robust_gym.tabular.planner.bellman import Bellman

COLUMNS = ["state", "action", "reward", "next_state"]
COURIER = [("depot", "deliver", 20, "depot", True), ("depot", "wait", -1, "depot", False)] * 200
AUTORESETS = {"manual": "disabled", "next step": "next_step", "same step": "same_step"}
PUMP = TabularMDP.from_arrays([[[0.8, 0.2]], [[0, 1]]], [[1], [-1]], 0, math.inf, 0.9)


def planned(log, **options):
    return solve(*from_log(log, **{"gamma": 0.9, "reward_range": (-1, 1), **options}))


def record(mdp, rows, reset, seed=0, limit=10):
    """Random play. `reset` is "manual", or a vector env's "next step" or "same step"."""
    env, rng, log = gym.wrappers.TimeLimit(TabularEnv(mdp), limit), np.random.default_rng(seed), []
    state, episode = env.reset(seed=seed)[0], 0
    for action in rng.integers(mdp.n_actions, size=rows).tolist():
        after, reward, terminated, truncated, _ = env.step(action)
        following = env.reset()[0] if terminated or truncated else after
        shown = following if reset == "same step" else after
        log.append((state, action, reward, shown, terminated, truncated, episode))
        episode += terminated or truncated
        if (terminated or truncated) and reset == "next step":
            log.append((after, action, 0, following, False, False, episode))
        state = following
    return pd.DataFrame(log, columns=[*COLUMNS, "terminated", "truncated", "episode"])


@pytest.mark.parametrize("name", ["done", "Done", "dones", "terminal", "terminals", "is_terminal"])
def test_an_end_flag_is_read_under_its_usual_names(name):
    logs = [pd.DataFrame(COURIER, columns=[*COLUMNS, each]) for each in (name, "terminated")]
    theirs, ours = (planned(log, reward_range=(-1, 20)).value for log in logs)
    assert 15 < theirs == ours <= 20


def test_a_column_that_may_mark_ends_is_asked_about():
    log = pd.DataFrame(COURIER, columns=[*COLUMNS, "over"])
    options = {"reward_range": (-1, 20), "states": ["depot"], "rewards": "pair"}
    with pytest.raises(ValueError, match="'over' may mark"):
        planned(log, **options)
    assert planned(log, columns={"terminated": "over"}, **options).value <= 20
    assert planned(log, columns={"terminated": None}, **options).value == pytest.approx(200)
    numbered = log[COLUMNS].assign(episode=(np.arange(len(log)) + 1) // 2)
    with pytest.raises(ValueError, match="always closes its episode"):
        planned(numbered, **options)


def test_a_done_that_may_be_a_time_limit_is_asked_about():
    log = record(PUMP, 2000, "manual")
    done = log[COLUMNS].assign(done=log["truncated"])
    with pytest.raises(ValueError, match="'done' may mark a time limit"):
        planned(done)
    clean = planned(log.drop(columns="terminated")).value
    assert planned(done, columns={"truncated": "done"}).value == clean
    assert (
        planned(log.assign(terminated=None, done=done["done"]).dropna(axis=1)).value
        == planned(log).value
    )


@pytest.mark.parametrize("marks", [["truncated"], ["episode"], ["truncated", "episode"], []])
@pytest.mark.parametrize("envs", [1, 3])
def test_the_rows_that_an_autoreset_adds_are_left_out(marks, envs):
    def taking_turns(reset, marks):
        logs = [record(PUMP, 1000, reset, seed) for seed in range(envs)]
        logs = [log.assign(episode=log["episode"] * envs + i) for i, log in enumerate(logs)]
        return pd.concat(logs).sort_index(kind="stable")[COLUMNS + marks]

    options = {"rewards": "noisy", "start": 0}
    clean = planned(taking_turns("manual", ["truncated"]), **options)
    log = taking_turns("next step", marks)
    said = {} if marks else {"autoreset": "next_step", "max_episode_steps": 10}
    plan = planned(log, **options, **said)
    assert plan.value == pytest.approx(clean.value)
    assert f"{100 * envs} rows, which were left out" in " ".join(str(plan).split())


@pytest.mark.parametrize(
    ("marks", "said"),
    [
        (["truncated"], {}),
        (["episode"], {}),
        (["truncated"], {"autoreset": "same_step"}),
        ([], {"autoreset": "same_step", "max_episode_steps": 10}),
    ],
)
def test_a_next_state_that_a_reset_overwrote_is_left_out(marks, said):
    log = record(PUMP, 2005, "same step")[COLUMNS + marks]
    mdp, _ = from_log(log, 0.9, reward_range=(-1, 1), columns={"terminated": None}, **said)
    assert mdp.to_table().query("state == 1")["next_state"].tolist() == [1]


@pytest.mark.parametrize(
    ("reset", "marks", "said", "message"),
    [
        ("same step", [], {}, "row 9: may record a reset, as may one row in every 10"),
        ("next step", [], {}, "row 10: may record a reset, as may one row in every 11"),
        ("manual", [], {"autoreset": "same_step", "max_episode_steps": 20}, "step is unknown"),
        ("same step", [], {"autoreset": "same_step"}, "give max_episode_steps"),
        ("next step", [], {"max_episode_steps": 10}, "needs autoreset"),
        ("next step", [], {"autoreset": "next_step", "max_episode_steps": 9}, "row 9: .* is not"),
        ("manual", ["truncated"], {"autoreset": "next_step"}, "row 10: .* is not the row"),
        ("manual", [], {"autoreset": "next"}, "Did you mean 'next_step'"),
        ("manual", [], {"autoreset": "disabled", "max_episode_steps": 0}, "max_episode_steps must"),
    ],
)
def test_resets_that_are_unexplained_or_misstated_are_refused(reset, marks, said, message):
    with pytest.raises(ValueError, match=message):
        planned(record(PUMP, 2000, reset)[COLUMNS + marks], rewards="noisy", **said)


@pytest.mark.parametrize("reset", ["manual", "next step", "same step"])
def test_a_stated_time_limit_does_what_its_column_does(reset):
    log = record(random_world(np.random.default_rng(0), can_end=True), 500, reset, limit=6)
    assert log["terminated"].any()
    said = {"autoreset": AUTORESETS[reset], "rewards": "noisy"}
    unmarked = planned(log[[*COLUMNS, "terminated"]], max_episode_steps=6, **said)
    assert str(unmarked) == str(planned(log.drop(columns="episode"), **said))


def test_the_command_takes_the_answers(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    record(PUMP, 200, "next step")[COLUMNS].to_csv("log.csv", index=False)
    line = "solve --log log.csv --gamma 0.9 --reward-range=-1,1 --autoreset next_step"
    app([*line.split(), "--max-episode-steps", "10"], standalone_mode=False)
    assert "20 rows, which were left out" in " ".join(capsys.readouterr().out.split())


def test_first_steps_that_pay_nothing_are_asked_about():
    """Read as resets, these would move the start from the door to the hall, past the trap."""
    walk = [("door", "go", 0, "hall", False), ("hall", "go", 1, "door", True)]
    trap = [("door", "go", 0, "pit", False), ("pit", "go", -1, "door", True)]
    log = pd.DataFrame((walk[1:] + trap + walk[:1]) * 200, columns=[*COLUMNS, "terminated"])
    with pytest.raises(ValueError, match="row 1: may record a reset"):
        planned(log)
    plan = planned(log, autoreset="same_step", max_episode_steps=math.inf, start="door")
    assert "Taking the 800 rows at their word gives 0," in " ".join(str(plan).split())


def test_a_done_whose_next_state_was_overwritten_is_asked_about():
    """SB3's `dones` at a time limit. As true ends, they would cut an endless cost short."""
    episode = [("new", "run", -1, "worn", False), ("worn", "run", -1, "worn", False)]
    episode += [("worn", "run", -1, "new", True)]
    log = pd.DataFrame(episode * 300, columns=[*COLUMNS, "dones"])
    with pytest.raises(ValueError, match="'dones' may mark a time limit"):
        planned(log)
    assert planned(log, columns={"truncated": "dones"}).value == pytest.approx(-10)


def test_many_starts_count_with_their_sampling_error():
    rows = [("near", "go", -1, "home", True)] + [("far", "go", -9, "home", True)] * 9
    log = pd.DataFrame(rows * 400, columns=[*COLUMNS, "terminated"])
    mdp, intervals = from_log(log, 0.9, reward_range=(-9, 0))
    plan = solve(mdp, intervals)
    assert solve(mdp).value == pytest.approx(-8.2)
    assert -10 < plan.value < mdp.initial @ plan.v < -8.2
    assert f"at least {plan.value:.5g}" in str(plan)
    assert policy_value(mdp, plan, intervals) == pytest.approx(plan.value)
    assert policy_value(worst_case_mdp(mdp, intervals), plan) == pytest.approx(plan.value)


def test_rows_in_no_order_get_the_worst_start():
    plan = planned(record(PUMP, 500, "manual")[COLUMNS].sample(frac=1, random_state=0))
    assert plan.value == pytest.approx(plan.v[1])


def test_a_rare_loss_is_allowed_for_unless_it_is_ruled_out():
    log = pd.DataFrame([("on", "run", 1, "on")] * 60, columns=COLUMNS)
    truth = (0.99 * 1 - 0.01 * 500) / (1 - 0.9)
    assert planned(log, states=["on"], reward_range=(-500, 1)).value <= truth
    for rewards in None, "noisy", "outcome":
        with pytest.raises(ValueError, match="reward_range"):
            from_log(log, 0.9, states=["on"], rewards=rewards)
    assert solve(*from_log(log, 0.9, states=["on"], rewards="pair")).value == pytest.approx(10)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(("one", "other"), [("1.1", "1.10"), ("1", "01")])
def test_labels_that_are_equal_as_numbers_stay_apart(separator, one, other, tmp_path):
    rows = [COLUMNS, (one, "a", "1", other), (other, "b", "0", one)]
    (tmp_path / "log.csv").write_text("\n".join(map(separator.join, rows)))
    plan = planned(tmp_path / "log.csv")
    assert (plan.action(one), plan.action(other)) == ("a", "b")


@pytest.mark.parametrize("states", [None, [0.5]])
def test_a_number_finds_its_label_with_trailing_zeros(states, tmp_path):
    (tmp_path / "log.csv").write_text("state,action,reward,next_state\n0.50,go,1,0.50")
    assert planned(tmp_path / "log.csv", states=states, start=0.5).action(0.5) == "go"


@pytest.mark.parametrize(
    "options",
    [
        {"states": range(10**10)},
        {"states": itertools.count()},
        {"possible": lambda *_: range(10**10)},
        {"horizon": 10**8},
        {"horizon": 10**400},
    ],
)
def test_what_is_too_large_is_refused(options):
    with pytest.raises(ValueError, match=r"limit (of|is) \d"):
        planned(pd.DataFrame([(0, 0, 1, 0)], columns=COLUMNS), **options)


@pytest.mark.parametrize("direct", [0, 1000])
def test_policy_iteration_agrees_with_value_iteration(direct, monkeypatch):
    monkeypatch.setattr(bellman, "DIRECT", direct)
    lake = TabularMDP.from_env("FrozenLake-v1", math.inf, 0.95)
    v, policy = bellman.plain_optimum(lake)
    assert v[0] == pytest.approx(solve(lake).v, abs=1e-9)
    rewards = lake._mean_rewards(0).reshape(16, 4)[np.arange(16), policy[0]]
    assert bellman.visits(lake, policy)[0] @ rewards == pytest.approx(v[0, 0])


def random_world(rng, can_end):
    """Three states that seldom lead back up, and one that may end the episode."""
    P = rng.dirichlet(np.full(4, 0.4), (4, 2)) * (np.triu(np.ones((4, 4))) + 0.01)[:, None]
    P[..., 3] *= 0.2 * can_end
    P[..., :3] += 1e-3
    rewards = np.sort(rng.uniform(-1, 1, (4, 2)), axis=0)[::-1]
    starts = np.r_[rng.dirichlet([1, 0.5, 0.2]), 0]
    P /= P.sum(axis=-1, keepdims=True)
    return TabularMDP.from_arrays(P, rewards, starts, math.inf, 0.7, terminal=[0, 0, 0, 1])


@pytest.mark.parametrize("reset", ["manual", "next step", "same step"])
@settings(max_examples=2, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**31))
@pytest.mark.slow
def test_at_most_one_guarantee_in_twenty_is_false(reset, seed):
    rng, false, false_unasked = np.random.default_rng(seed), 0, 0
    all_marks = [["truncated"], ["episode"], ["truncated", "episode"], []]
    for marks, can_end, rows in itertools.product(all_marks, [False, True], [40, 400, 2000]):
        world = random_world(rng, can_end)
        log = record(world, rows, reset, int(rng.integers(2**31)), limit=6)
        log = log[COLUMNS + marks + ["terminated"] * can_end]
        log = log.rename(columns={"terminated": rng.choice(["terminated", "Terminal"])})
        columns = {} if can_end else {"terminated": None}
        options = {"gamma": 0.7, "states": range(4), "rewards": "noisy", "columns": columns}
        said = {"autoreset": AUTORESETS[reset], "max_episode_steps": None if marks else 6}
        plan = planned(log, **options, **said)
        false += plan.value > policy_value(world, plan) + 1e-9
        try:
            plan = planned(log, **options)
        except ValueError as error:
            if reset == "manual" or "may record a reset" not in str(error):
                raise
        else:
            false_unasked += plan.value > policy_value(world, plan) + 1e-9
    assert false / 24 <= 0.05
    assert false_unasked / 24 <= 0.05


@pytest.mark.slow
def test_a_far_sighted_plan_prints_without_iterating_again(monkeypatch):
    log = pd.DataFrame([("on", "run", 1, "on")] * 60, columns=COLUMNS)
    plan = planned(log, gamma=0.9999, states=["on"], rewards="pair")
    monkeypatch.delattr(Bellman, "run")
    assert "at their word gives 10000," in " ".join(str(plan).split())
