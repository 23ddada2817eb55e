import itertools
import math

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from examples.maintenance import WEAR, keep_a_log, possible, read, true_machine
from robust_agents.cli.main import app
from robust_gym.tabular import (
    Intervals,
    TabularEnv,
    TabularMDP,
    from_log,
    policy_value,
    sheets,
    solve,
    worst_case_mdp,
)
from robust_gym.tabular.logs.confidence import interval
from tests.helpers import few_or_study

COLUMNS = ["state", "action", "reward", "next_state"]
CSV = "state,action,reward,next_state\n3,go,1,NA\nNA,=A1,0,3.0\n3.0,go,1,007\n007,go,0.5,3\n"


def log_of(*rows):
    return pd.DataFrame(rows, columns=[*COLUMNS, "terminated"][: len(rows[0])])


def planned(log, **options):
    return solve(*from_log(log, **{"gamma": 0.9, "reward_range": (0, 1), **options}))


@given(st.integers(1, 10**6), st.floats(0, 1), st.floats(1e-12, 0.1))
def test_an_interval_ends_where_the_likelihood_meets_the_risk(n, share, risk):
    k = round(share * n)
    for end in np.ravel(interval(np.array([k]), np.array([n]), risk)):
        if 1e-9 < end < 1 - 1e-9:
            assert (n + 1) * stats.binom.pmf(k, n, end) == pytest.approx(risk, rel=1e-3)
        assert (end == 0) <= (k < 3)


def test_the_machines_best_plan():
    plan = solve(true_machine())
    assert plan.value == pytest.approx(-8.711689, abs=1e-6)
    assert plan.table()["action"].tolist() == ["run"] * 4 + ["replace"] * 6


@pytest.mark.parametrize("rewards", ["pair", "outcome"])
def test_unlisted_outcomes_act_as_if_they_were_listed(rewards):
    log = keep_a_log(3000, seed=0).assign(terminated=lambda rows: rows["next_state"] == 7)
    options = {"gamma": 0.9, "reward_range": (-20, 0), "rewards": rewards, "states": range(12)}
    mdp, intervals = from_log(log, **options)
    plan, listed = solve(mdp, intervals), planned(log, possible=lambda *_: range(12), **options)
    assert plan.q == pytest.approx(listed.q)
    assert policy_value(worst_case_mdp(mdp, intervals), plan) == pytest.approx(plan.value)


def test_its_limits_are_ordinary_intervals():
    mdp, intervals = read(keep_a_log(5000, seed=0), states=WEAR)
    table = mdp.to_table()
    rewards = table.groupby(["state", "action"])["reward"].first().unstack().fillna(0)
    p = intervals.upper / np.maximum(intervals.upper.sum(axis=-1, keepdims=True), 1e-9)
    dense = TabularMDP.from_arrays(p, rewards, horizon=math.inf, gamma=0.9, allowed=mdp.allowed)
    by_hand = solve(dense, Intervals(intervals.lower, intervals.upper))
    assert by_hand.v == pytest.approx(solve(mdp, intervals).v)


def test_it_prints_its_assumptions_and_where_data_would_help():
    mdp, intervals = read(keep_a_log(2000, seed=0), possible=possible)
    plan, plain = solve(mdp, intervals), solve(mdp)
    for fact in f"at least {plan.value:.5g}", f"{plain.value:.5g}", "filtered", "help most":
        assert fact in " ".join(str(plan).split())
    assert intervals.wanted()["gap"].sum() == pytest.approx(plain.value - plan.value, rel=0.05)


@pytest.mark.parametrize(
    ("lowest", "terminated", "horizon", "value"),
    [(-1, [], None, -10), (0.5, [], None, 5), (0.5, [False], None, 0), (-1, [False], 2, -1.9)],
)
def test_a_state_with_no_tried_action_is_worth_the_least(lowest, terminated, horizon, value):
    plan = planned(
        log_of(("a", "go", 1, "b", *terminated)),
        reward_range=(lowest, 1),
        horizon=horizon,
        start="b",
    )
    assert plan.value == pytest.approx(value)
    assert plan.action("b") is plan.action("never seen") is None
    assert plan.table()["state"].tolist()[:3] == ["a", "b", "(any other state)"]


def test_what_is_declared_tightens_the_bound():
    log, fixed = log_of(*[("a", "stay", 1, "a")] * 200), {"rewards": "outcome"}
    tables = {("a", "stay"): ["a"]}, log, lambda state, action: "a"
    assert [planned(log, possible=each, **fixed).value for each in tables] == pytest.approx(
        [10] * 3
    )
    assert planned(log, states=["a"], **fixed).value == pytest.approx(10)
    values = [
        planned(log, **each).value for each in ({"confidence": 0.999}, {}, {"rewards": "pair"})
    ]
    assert 4 < values[0] < values[1] < values[2] < 9
    assert planned(log, states="ab", start={"a": 0.5, "b": 0.5}).value == pytest.approx(
        planned(log, states="ab").value / 2
    )
    with pytest.raises(ValueError, match=r"reward_range.*shows 1 to 1"):
        from_log(log, gamma=0.9)


def test_labels_stay_the_users_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.csv").write_text(CSV)
    plan = planned("log.csv")
    assert plan.table()["state"].tolist()[:3] == [3, "007", "NA"]
    assert (plan.action(3.0), plan.action("NA")) == ("go", "=A1")
    with pytest.raises(ValueError, match=r"plan\.action"):
        plan.predict(3)
    app(
        ["solve", "--log", "log.csv", "--gamma", "0.9", "--reward-range", "0,1"],
        standalone_mode=False,
    )
    lines = (tmp_path / "plan.csv").read_text(encoding="utf-8-sig").splitlines()
    assert [line.rpartition(",")[0] for line in lines[1:4]] == ["3,go", "'007,go", "NA,'=A1"]


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace(",", ";").replace("0.5", "0,5"),
        CSV.replace(",", "\t").replace("0.5", "0,5"),
        CSV.replace("0.5", '"0,5"'),
        CSV.replace(",", " "),
        "My log, of state and action\n\n" + CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("state,action,reward,next_state", " State,ACTION,Reward ,Next State"),
        CSV.replace("\nNA", "\n\n,,,\nNA").replace(",go,", ", go ,"),
    ],
)
def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_plan(text, tmp_path):
    for name, content in ("clean", CSV), ("saved", text):
        (tmp_path / name).write_bytes(content.encode())
    assert planned(tmp_path / "saved").table().equals(planned(tmp_path / "clean").table())


def test_columns_can_be_renamed():
    log = log_of((1, 0, 1, 1))
    theirs = log.rename(columns={"state": "wear"}).assign(state=7)
    assert planned(theirs, columns={"state": "wear"}).value == planned(log).value


def test_a_parquet_log_is_read_whole(tmp_path):
    log = log_of(("007", "go", 1, "007"))
    log.to_parquet(tmp_path / "log.parquet")
    assert planned(tmp_path / "log.parquet").table().equals(planned(log).table())
    log.assign(over=True).to_parquet(tmp_path / "log.parquet")
    with pytest.raises(ValueError, match="'over' may mark"):
        planned(tmp_path / "log.parquet")


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "is empty"),
        (CSV.splitlines()[0], {}, "is empty"),
        (CSV.replace("reward", "cost"), {}, "no column 'reward'.*'cost'"),
        (CSV.replace(",", ":"), {}, "no column 'state'"),
        (CSV.partition("\n")[2], {}, "no column 'state'"),
        (CSV, {"columns": {"wear": "state"}}, "our name comes first"),
        (CSV, {"columns": {"terminated": "over"}}, "no column 'over'"),
        ("My log\n" + CSV.replace("0.5", "x"), {}, "row 6: reward 'x'"),
        (CSV.replace("0.5", "0,5"), {}, "the decimals need points"),
        (CSV.replace("0.5", '"1,000"'), {}, "row 5.*thousands"),
        (CSV.replace(",", ";").replace("0.5", "1.000"), {}, "row 5.*thousands"),
        (CSV + '3,go,"0,5",3', {}, "row 6.*both points and commas"),
        (CSV.replace("0.5", ""), {}, "row 5: reward is blank"),
        (CSV.replace("0.5", "n/a"), {}, "row 5: reward 'n/a' is not a finite number"),
        (CSV, {"reward_range": (0.2, 1)}, "row 3: reward 0 lies outside"),
        (CSV + "3,go,0,3", {"rewards": "pair"}, "row 6.*contradicts.*row 2"),
        (CSV + "3,go,0,NA", {}, "row 6.*contradicts.*row 2"),
        (CSV, {"possible": lambda *_: [3, "NA"]}, "row 4: next_state '007' is one that"),
        (CSV, {"states": [3, "NA"]}, "row 5: state '007' is not among"),
        (CSV, {"start": 7}, "start has 7"),
        (CSV, {"gamma": 1}, "infinite horizon needs gamma"),
        (CSV, {"rewards": "state"}, "Unknown rewards"),
    ],
)
def test_a_bad_log_names_the_row_or_the_cause(text, options, message, tmp_path):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        planned(tmp_path / "log.csv", **options)


def test_a_log_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(sheets, "LIMITS", sheets.LIMITS._replace(rows=2))
    with pytest.raises(ValueError, match="limit of 2 rows"):
        planned(log_of(*[(0, 0, 1, 0)] * 3))


def test_labels_that_look_alike_are_joined_or_named():
    mdp, _ = from_log(log_of(("us\u00e9", "go", 1, "use\u0301")), 0.9, reward_range=(0, 1))
    assert mdp.states == ["us\u00e9", "(any other state)"]
    with pytest.warns(UserWarning, match="'worn' and 'Worn'"):
        planned(log_of(("worn", "go", 1, "Worn")))


def test_a_gap_in_an_episode_is_refused():
    log = log_of((0, 0, 1, 1), (5, 0, 1, 0), (0, 0, 1, 1)).assign(episode=[1, 2, 1])
    with pytest.raises(ValueError, match="row 2: does not follow"):
        planned(log)
    assert planned(log, columns={"episode": None}).value == planned(log[COLUMNS]).value


@pytest.mark.slow
@few_or_study("logs", 10, 200)
def test_the_bound_holds_on_the_machine(logs):
    machine, rows = true_machine(), []
    declarations = {"outcomes": {"possible": possible}, "states": {"states": WEAR}, "nothing": {}}
    for seed in range(logs):
        log = keep_a_log(50_000, seed)
        for size, name in itertools.product((500, 5_000, 50_000), declarations):
            mdp, intervals = read(log[:size], **declarations[name])
            plans = {name: solve(mdp, intervals)} | (
                {"plain": solve(mdp)} if name == "states" else {}
            )
            rows += [
                (k, size, p.value, p.value <= policy_value(machine, p)) for k, p in plans.items()
            ]
    runs = pd.DataFrame(rows, columns=["declared", "size", "bound", "held"])
    table = runs.groupby(["declared", "size"]).agg({"bound": "median", "held": "mean"})
    print(table)
    assert (table.drop("plain")["held"] >= 0.95).all()
    assert table.loc[("outcomes", 5_000), "bound"] >= -11.3


def sampled(mdp, rows, rng):
    """Outcomes of evenly drawn pairs."""
    table = mdp.to_table()
    return table.sample(rows, replace=True, weights=table["probability"], random_state=rng)


@pytest.mark.parametrize("noise", [0, 0.2])
def test_the_bound_holds_on_the_lake_and_says_something(noise):
    lake, rng = (
        TabularMDP.from_env(gym.make("FrozenLake-v1"), math.inf, 0.95),
        np.random.default_rng(0),
    )
    options = {"rewards": "noisy" if noise else "outcome", "reward_range": (-noise, 1 + noise)}
    bounds = []
    for rows in 300, 3_000, 30_000, 300_000:
        log = sampled(lake, rows, rng)
        log["reward"] += noise * rng.choice([-1, 1], rows)
        plan = planned(log, gamma=0.95, start=0, **options)
        assert plan.value <= policy_value(lake, plan)
        bounds.append(plan.value)
    assert bounds == sorted(bounds)
    assert bounds[-1] > -noise / (1 - 0.95)  # which holds with no log at all


@pytest.mark.parametrize("ruins", [1, 300])
def test_the_bound_holds_where_ruin_never_shows(ruins):
    rows = [("well", "run", "well", 0.997, 1)]
    rows += [("well", "run", index, 0.003 / ruins, -50) for index in range(ruins)]
    rows += [(index, "run", index, 1, -50) for index in range(ruins)]
    table = pd.DataFrame(rows, columns=["state", "action", "next_state", "probability", "reward"])
    truth = solve(TabularMDP.from_table(table, gamma=0.9)).value
    mdp, intervals = from_log(
        log_of(*[("well", "run", 1, "well")] * 300), 0.9, reward_range=(-50, 1)
    )
    assert solve(mdp, intervals).value <= truth < solve(mdp).value


def test_a_table_goes_out_and_comes_back(tmp_path, capsys):
    lake = TabularMDP.from_env("FrozenLake-v1", gamma=0.9)
    lake.to_table().to_csv(tmp_path / "lake.csv", index=False)
    again = TabularMDP.from_table(tmp_path / "lake.csv", horizon=100, gamma=0.9)
    assert solve(again).q == pytest.approx(solve(lake).q)
    assert TabularEnv(again).reset(seed=0)[0] == 0
    line = f"solve --table {tmp_path}/lake.csv --gamma 0.9 --start 14 --output {tmp_path}/plan.csv"
    app(line.split(), standalone_mode=False)
    assert len(pd.read_csv(tmp_path / "plan.csv")) == 16
    with pytest.raises(ValueError, match="change with the step"):
        TabularMDP.from_env("RobustFrozenLake-v0").to_table()


def test_craams_tables_and_rows_of_probability_zero():
    columns = ["idstatefrom", "idaction", "idstateto", "probability", "reward"]
    table = pd.DataFrame([(0, 0, 0, 1, 1), (0, 0, 1, 0, -4)], columns=columns)
    mdp = TabularMDP.from_table(table, horizon=1)
    upper = [[[1, 0.25]], [[0, 1]]]
    assert solve(mdp, Intervals(np.zeros((2, 1, 2)), upper)).value == pytest.approx(-0.25)
    with pytest.raises(ValueError, match=r"state 0, action 0, sums to 0\.5"):
        TabularMDP.from_table(table.assign(probability=0.25), horizon=1)
    with pytest.raises(ValueError, match="row 1: next_state 1 has no rows"):
        TabularMDP.from_table(
            table.set_axis(["state", "action", "next_state", *columns[3:]], axis=1), horizon=1
        )
