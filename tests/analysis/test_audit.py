import json
import math
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robust_gym import Report, audit
from robust_gym.evaluation.play.evaluator import MOST_REPLAYED
from tests.analysis.cases import Formula, formula, idle
from tests.analysis.wagers import Gambler, Wagers


def slope(x, rng):
    return 10 - 2 * x[0] + rng.normal(0, 0.01)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    page = tmp_path_factory.mktemp("audit") / "audit.html"
    before = Formula.played
    found = audit(idle, *formula(slope, size=2), episodes=2000, output=page, progress=False)
    return found, page, Formula.played - before


def test_it_gives_its_answers_within_its_cap(audited, tmp_path):
    found, _, played = audited
    assert played <= 2000
    assert found.random_score == pytest.approx(5, abs=2.5)
    assert found.threshold == pytest.approx(10 - (10 - found.random_score) / 5, abs=0.01)
    edge = (10 - found.threshold) / 2
    assert found.verdict == "fail"
    assert found.causes[["parameter", "side"]].values.tolist() == [["x0", "high"]]
    assert found.failure.params == pytest.approx({"x0": edge}, abs=0.03)
    assert found.certificate.ranges == {"x0": (-1, pytest.approx(edge, abs=0.1)), "x1": (0, 0)}
    tightest, unused = found.limits.itertuples()
    assert (tightest.parameter, tightest.alone_low) == ("x0", -1)
    assert edge - 0.07 <= tightest.alone_high <= edge
    assert "may never act" in unused.uncovered
    (row,) = found.breaking_points.dropna().itertuples()
    means = found.curves.summary().query("parameter == 'x0'").set_index("value")["mean"]
    assert means[row.last_pass] >= found.threshold > means[row.first_fail]
    assert "a fifth of the way" in str(found)
    found.report.save(tmp_path)
    assert len(Report.load(tmp_path).episodes) == len(found.report.episodes)
    assert len(found.plot().axes) == 2


def test_the_json_holds_the_same_results(audited):
    found, page, _ = audited
    saved = json.loads(page.with_suffix(".json").read_text(), parse_constant=pytest.fail)
    assert (saved["format_version"], saved["verdict"]) == (3, found.verdict)
    assert saved["policies"]["idle"]["failure"]["params"] == found.failure.params
    assert saved["policies"]["idle"]["limits"][0]["alone_high"] == found.limits["alone_high"][0]
    assert sorted(path.name for path in page.parent.iterdir()) == ["audit.html", "audit.json"]


def test_nothing_is_overwritten_unasked(tmp_path):
    (tmp_path / "mine.json").write_text("mine")
    with pytest.raises(FileExistsError, match=r"mine\.json"):
        audit(idle, *formula(slope, size=1), output=tmp_path / "mine.html")
    assert [path.name for path in tmp_path.iterdir()] == ["mine.json"]


def test_an_interrupted_audit_keeps_its_finished_stages(tmp_path, monkeypatch):
    env, ranges = formula(slope, size=1)
    options = {"threshold": 9, "episodes": 600, "output": tmp_path / "a.html"}
    whole = audit(idle, env, ranges, **options).to_dict()

    def interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("robust_gym.analysis.audit.examining.find_exhibit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            audit(idle, env, ranges, overwrite=True, **options)
    with pytest.raises(FileExistsError, match="other policies"):
        audit({"other": lambda observation: 1}, env, ranges, **options)
    before = Formula.played
    assert audit(idle, env, ranges, **options).to_dict() == whole
    assert MOST_REPLAYED <= Formula.played - before < 2 * MOST_REPLAYED


def test_the_verdict_is_printed_before_anything_else_is_played(tmp_path, capsys):
    with pytest.raises(KeyboardInterrupt):
        audit(Gambler(0.6), Wagers(20, most=16), output=tmp_path / "a.html")
    assert re.search(r"FAIL\. With every .* \d+ of 16 episodes failed", capsys.readouterr().err)


def test_an_undecided_audit_goes_on_from_its_episodes_under_the_cap_that_it_names(tmp_path):
    def run(episodes, page="a.html"):
        env = Wagers()
        found = audit(Gambler(0.03), env, episodes=episodes, output=tmp_path / page, progress=False)
        return found, env.played

    first, _ = run(800)
    assert first.verdict == "undecided"
    assert f"episodes={first.episodes_needed}," in str(first)
    kept = Report.load(tmp_path / "a.html.unfinished").episodes
    assert set(first.certificate.report.episodes["seed"]) <= set(kept["seed"])
    (again, played), (fresh, all_played) = run(first.episodes_needed), run(10**5, "fresh.html")
    assert again.verdict == "pass"
    assert again.to_dict() == fresh.to_dict()
    assert played <= all_played - 400 + MOST_REPLAYED
    assert not (tmp_path / "a.html.unfinished").exists()


@pytest.mark.slow
@given(st.integers(10, 900), st.sampled_from([0, 0.05, 0.5, None]), st.integers(1, 12))
@settings(max_examples=20)
def test_any_cap_gives_a_page_and_is_kept_to(tmp_path_factory, episodes, risk, size):
    policy = Gambler(lambda worlds: worlds[:, 0] if risk is None else risk)
    page = tmp_path_factory.mktemp("cap") / "a.html"
    audit(policy, env := Wagers(size), episodes=episodes, output=page, progress=False)
    assert env.played <= episodes


class Paying(Wagers):
    """A failure returns `loss` in place of 500, which sinks the mean of a few episodes."""

    requirements = ()

    def __init__(self, size, loss):
        super().__init__(size)
        self.loss = loss

    def _rows(self, *args):
        rows = super()._rows(*args)
        return [row | {"episode_return": self.loss if row["terminated"] else 500.0} for row in rows]


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize(("loss", "seed"), [(20.0, 3), (math.nan, 0)])
def test_heavy_losses_that_come_by_chance_set_no_limit(loss, seed, tmp_path):
    options = {"threshold": 475, "output": tmp_path / "a.html", "seed": seed, "progress": False}
    found = audit(Gambler(0.02), Paying(6, loss), **options)
    assert (found.verdict, found.certificate.share, found.failure.found) == ("pass", 1, False)


def test_an_unlucky_nominal_episode_does_not_stop_the_search_for_a_corner(tmp_path):
    policy = Gambler(lambda w: np.where((w[:, 0] > 0.8) & (w[:, 1] > 0.8), 1, 0.015))
    found = audit(policy, Paying(3, 20.0), threshold=490, output=tmp_path / "a.html", seed=2)
    assert found.nominal_score < 490
    assert set(found.failure.params) == {"x0", "x1"}


def test_an_error_late_in_the_verdict_keeps_the_episodes(tmp_path):
    def risk(worlds):
        if env.played > 300:
            raise ValueError("a bug")
        return 0.05

    with pytest.raises(ValueError, match="a bug"):
        audit(Gambler(risk), env := Wagers(), output=tmp_path / "a.html", progress=False)
    assert len(Report.load(tmp_path / "a.html.unfinished").episodes) > 200


def test_an_audit_that_goes_on_keeps_its_default_threshold(tmp_path):
    env, ranges = formula(lambda x, rng: 100 + x[0] + rng.normal(), size=1)
    options = {"failure_rate": 0.001, "output": tmp_path / "a.html", "progress": False}
    always = {"policy": idle, "env": env, "ranges": ranges}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("robust_gym.analysis.methods.baseline._beats", lambda *_: True)
        patch.setattr("robust_gym.analysis.methods.baseline.TOWARD_RANDOM", 2)
        first, second = (audit(**always, episodes=cap, **options) for cap in (100, 400))
    assert (first.verdict, first.threshold) == ("undecided", second.threshold)


def test_a_cap_with_no_room_to_see_the_shifts_act_names_one_that_has(tmp_path):
    env, ranges = formula(lambda x, rng: 9 + x.sum(), size=5)
    first = audit(idle, env, ranges, 0, 100, tmp_path / "a.html", progress=False)
    again = audit(idle, env, ranges, 0, first.episodes_needed, tmp_path / "a.html", progress=False)
    assert (first.verdict, again.verdict) == ("undecided", "pass")
