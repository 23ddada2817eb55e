import json

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3 import A2C

from robust_gym import audit, compare
from robust_gym.analysis.compare.comparison import Extras
from robust_gym.analysis.screen import Block
from tests.analysis.cases import Formula, formula, idle
from tests.analysis.wagers import CORNERED, Gambler, Wagers
from tests.helpers import CARTPOLE, balance, lean

QUIET = {"progress": False}


def wrong(observation):
    return 1


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [(0.3, 0.05, "better"), (0.05, 0.3, "worse"), (0.1, 0.1, "same"), (0, 1, "worse")],
)
def test_verdicts_and_their_figures(old, new, verdict):
    change = compare(Gambler(old), Gambler(new), Wagers(), episodes=600, **QUIET)
    assert change.verdict == verdict
    assert change.low <= new - old <= change.high
    assert change.difference == pytest.approx(change.new.share - change.old.share)
    rows = change.report.episodes.set_index("policy")
    assert rows["terminated"]["new"].sum() == change.new.failures
    assert np.array_equal(rows.loc["old", ["seed", "x0"]], rows.loc["new", ["seed", "x0"]])


def test_margin_confidence_and_seed():
    def run(**options):
        return compare(Gambler(0.1), Gambler(0.1, die=1), Wagers(), episodes=400, **options)

    usual = run()
    assert (usual.verdict, run(margin=0.2).verdict) == ("undecided", "same")
    assert run(confidence=0.999).high > usual.high
    assert run().to_dict() == usual.to_dict() != run(seed=1).to_dict()


@pytest.mark.parametrize(
    "passes",
    [
        {"threshold": 0},
        {"require": ["cost <= 0", "episode_return >= 0"]},
    ],
)
def test_each_way_to_say_what_passes(passes):
    env, _ = formula(lambda x, rng: 1 + x[0], size=1)
    change = compare(idle, wrong, env, {"x0": (0.5, 1)}, episodes=120, **passes, **QUIET)
    assert (change.old.failures, change.verdict) == (0, "worse")
    assert change.report.episodes["x0"].between(0.5, 1).all()


def test_another_metric_and_its_direction():
    options = {"metric": "terminated", "threshold": 0.5, "episodes": 60, **QUIET}
    for higher_is_better, verdict in (False, "worse"), (True, "better"):
        arguments = Gambler(0), Gambler(1), Wagers()
        assert compare(*arguments, higher_is_better=higher_is_better, **options).verdict == verdict


def test_a_default_threshold_follows_the_better_policy_whichever_is_new():
    def run(old, new):
        options = {"episodes": 40, "max_episode_steps": 60, **QUIET}
        return compare(old, new, CARTPOLE, {"length_scale": (0.9, 1.1)}, **options)

    worse, better = run(balance, lean), run(lean, balance)
    assert worse.to_dict()["threshold"] == better.to_dict()["threshold"] < 60
    assert worse.difference == -better.difference > 0.5
    assert worse.report.episodes["length"].max() == 60


def test_info_keys_are_compared_where_both_pass():
    env, ranges = formula(lambda x, rng: 20 + x[0], size=1)
    change = compare(idle, wrong, env, ranges, threshold=0, episodes=40, info_keys=["cost"])
    differences = change.changes.set_index("column")["difference"]
    assert differences[["episode_return", "cost"]].tolist() == pytest.approx([-10, 0])


def test_deterministic_and_n_jobs_reach_the_simulator():
    class Noting(Wagers):
        def simulator(self, options):
            self.options = options
            return self

    compare(Gambler(0), Gambler(0), env := Noting(), episodes=5, deterministic=False, n_jobs=2)
    assert (env.options.deterministic, env.options.n_jobs) == (False, 2)


@pytest.mark.parametrize("progress", [False, True])
def test_progress(progress, capsys):
    compare(Gambler(0), Gambler(0), Wagers(), episodes=5, progress=progress)
    assert ("Comparing" in capsys.readouterr().err) == progress


def test_the_files_agree_and_are_not_replaced_unasked(tmp_path):
    def run(**options):
        return compare(Gambler(0.12), CORNERED, Wagers(2), **QUIET, **options)

    page, summary = tmp_path / "page.html", tmp_path / "summary.md"
    extras = Extras((Block("changes", "More <b>", ["One more sentence."]),), lambda _: True, "x")
    change = run(output=page, summary=summary, extras=extras)
    assert change.regressions == run().regressions != []
    assert json.loads(page.with_suffix(".json").read_text()) == change.to_dict()
    assert summary.read_text() == change.to_markdown()
    assert "More &lt;b&gt;" in page.read_text()
    assert len(before := contents(tmp_path)) == 3
    for taken in {"output": page}, {"summary": summary}:
        with pytest.raises(FileExistsError):
            run(**taken)
    assert contents(tmp_path) == before
    run(output=page, summary=summary, overwrite=True, episodes=10)
    assert all(path.read_bytes() != old for path, old in before.items())


@pytest.mark.parametrize("episodes", [2, 5, 40])
def test_a_tiny_cap_is_undecided(episodes):
    assert compare(Gambler(0), Gambler(0), Wagers(), episodes=episodes).verdict == "undecided"


def test_a_shift_that_never_acts_passes_no_policy():
    env, ranges = formula(lambda x, rng: 2 + x[0], size=2)
    change = compare(idle, idle, env, ranges, threshold=0, episodes=150, margin=0.1, **QUIET)
    assert (change.verdict, list(change.uncovered)) == ("undecided", ["x1"])
    ranges["x1"] = (0, 0)
    assert compare(idle, idle, env, ranges, threshold=0, episodes=150, margin=0.1).verdict == "same"


@given(st.integers(2, 700), st.floats(0, 1))
def test_compare_keeps_to_its_cap(episodes, risk):
    compare(Gambler(0.1), Gambler(risk, die=1), env := Wagers(), episodes=episodes, **QUIET)
    assert env.played <= 2 * episodes


@pytest.mark.parametrize("episodes", [22, 47, 130])
def test_the_cap_holds_the_default_threshold_the_coverage_and_the_page(
    episodes, tmp_path, monkeypatch
):
    monkeypatch.setattr("robust_gym.analysis.methods.baseline._beats", lambda *_: True)
    env, ranges = formula(lambda x, rng: 1 + 0.01 * x[0], size=2)
    before = Formula.played
    compare(idle, wrong, env, ranges, episodes=episodes, output=tmp_path / "page.html")
    assert Formula.played - before <= 2 * episodes


def test_an_audits_claim_and_summary(tmp_path):
    def run(**options):
        files = {"output": tmp_path / "a.html", "summary": tmp_path / "a.md", "overwrite": True}
        return audit(Gambler(0.15), Wagers(), episodes=1000, **files, **options, **QUIET)

    assert run().verdict == "fail"
    assert run(failure_rate=0.25, confidence=1 - 1e-9).verdict == "undecided"
    assert (found := run(failure_rate=0.25)).verdict == "pass"
    assert (tmp_path / "a.md").read_text() == found.to_markdown()


def test_an_interrupted_comparison_resumes_and_is_kept_from_another_policy(tmp_path):
    def run(env, new=CORNERED, page="page.html"):
        return compare(Gambler(0.12), new, env, output=tmp_path / page, **QUIET).to_dict()

    with pytest.raises(KeyboardInterrupt):
        run(Wagers(2, most=700))
    before = contents(tmp_path)
    with pytest.raises(FileExistsError, match="now plays otherwise"):
        run(Wagers(2), Gambler(1))
    assert contents(tmp_path) == before
    assert run(resumed := Wagers(2)) == run(fresh := Wagers(2), page="fresh.html")
    assert resumed.played < fresh.played - 400
    assert not (tmp_path / "page.html.unfinished").exists()


def test_an_error_part_way_keeps_the_episodes(tmp_path):
    env = Wagers()

    def risk(worlds):
        if env.played > 400:
            raise ValueError("a bug")
        return 0.1

    with pytest.raises(ValueError, match="a bug"):
        compare(Gambler(0.1), Gambler(risk), env, output=tmp_path / "page.html", **QUIET)
    assert list(tmp_path.glob("page.html.unfinished/work/*"))


def test_a_misspelt_column_is_refused_early_and_leaves_nothing(tmp_path):
    with pytest.raises(ValueError, match="lenght"):
        compare(
            *[Gambler(0)] * 2, env := Wagers(), require="lenght >= 1", output=tmp_path / "a.html"
        )
    assert env.played <= 16
    assert not contents(tmp_path)


@pytest.mark.parametrize("other", ["Acrobot-v1", "Pendulum-v1"])
def test_policies_whose_spaces_differ_are_refused_before_any_episode(other):
    class Unplayable(gym.Wrapper):
        def step(self, action):
            raise AssertionError("an episode was played")

    old, new = A2C("MlpPolicy", "CartPole-v1"), A2C("MlpPolicy", other)
    with pytest.raises(ValueError, match="'new'"):
        compare(old, new, lambda: Unplayable(gym.make(CARTPOLE)), ["length_scale"], threshold=9)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"episodes": 1}, "episodes"),
        ({"episodes": 21, "threshold": None}, "at least 22"),
        ({"margin": -0.1}, "margin"),
        ({"confidence": 1}, "confidence"),
        ({"output": "page.txt"}, "an .html file"),
        ({"output": "page.html", "summary": "page.json"}, "a file of its own"),
        ({"new": {"a": idle, "b": idle}}, "new must be one policy"),
        ({"old": [idle, idle]}, "one policy each"),
        ({"require": "cost <= 1"}, "takes the place of"),
    ],
)
def test_bad_input_is_refused_before_any_episode(changes, message):
    env, ranges = formula(lambda x, rng: 1, size=1)
    before = Formula.played
    with pytest.raises(ValueError, match=message):
        compare(
            **{"old": idle, "new": idle, "env": env, "ranges": ranges, "threshold": 0} | changes
        )
    assert Formula.played == before


def test_two_policies_that_nearly_always_fail_are_not_called_the_same():
    change = compare(Gambler(1), Gambler(1, die=1), Wagers(), episodes=600, **QUIET)
    assert change.verdict == "undecided"
    assert "Both nearly always fail" in str(change)


def test_an_undecided_comparison_goes_on_from_its_episodes(tmp_path):
    def run(episodes, page):
        arguments = Gambler(0.05), Gambler(0.1, die=1), (env := Wagers())
        return compare(*arguments, episodes=episodes, output=tmp_path / page, **QUIET), env.played

    assert run(200, "a.html")[0].verdict == "undecided"
    (again, played), (fresh, all_played) = run(2000, "a.html"), run(2000, "b.html")
    assert again.verdict == "worse"
    assert again.to_dict() == fresh.to_dict()
    assert played < all_played - 100


@pytest.mark.parametrize("seed", range(4))
def test_a_regression_that_fails_only_most_of_the_time_has_no_needless_shift(seed):
    new = Gambler(lambda worlds: np.where(worlds[:, 0] > 0.4, 0.75, 0.02))
    regressions = compare(Gambler(0.02), new, Wagers(10), seed=seed, **QUIET).to_dict()[
        "regressions"
    ]
    assert [list(each["shifts"]) for each in regressions] == [["x0"]]


def test_a_range_that_leaves_out_the_nominal_value_counts_as_a_shift():
    new, ranges = Gambler(lambda worlds: worlds[:, 0] > 0.3), {"x0": (0.5, 1), "x1": (-1, 1)}
    assert "such as with x0 at 0.5." in str(compare(Gambler(0), new, Wagers(2), ranges, **QUIET))
