import json
import re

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


@given(st.integers(10, 900), st.sampled_from([0, 0.05, 0.5, None]), st.integers(1, 12))
@settings(max_examples=20)
def test_any_cap_gives_a_page_and_is_kept_to(tmp_path_factory, episodes, risk, size):
    policy = Gambler(lambda worlds: worlds[:, 0] if risk is None else risk)
    page = tmp_path_factory.mktemp("cap") / "a.html"
    audit(policy, env := Wagers(size), episodes=episodes, output=page, progress=False)
    assert env.played <= episodes
