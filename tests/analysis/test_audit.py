import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_gym import Report, audit
from robust_gym.analysis.audit.budget import share_out
from robust_gym.analysis.evidence import Claim
from robust_gym.analysis.space import Space
from robust_gym.evaluation.play.evaluator import MOST_REPLAYED
from robust_gym.parameters.spans import Span
from tests.analysis.cases import Formula, formula, idle


def slope(x, rng):
    return 10 - 2 * x[0] + rng.normal(0, 0.01)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    page = tmp_path_factory.mktemp("audit") / "audit.html"
    before = Formula.played
    found = audit(idle, *formula(slope, size=2), episodes=2000, output=page, progress=False)
    return found, page, Formula.played - before


def test_it_gives_its_answers_within_its_budget(audited, tmp_path):
    found, _, played = audited
    assert played <= 2000
    assert found.random_score == pytest.approx(5, abs=2.5)
    assert found.threshold == pytest.approx(10 - (10 - found.random_score) / 5, abs=0.01)
    edge = (10 - found.threshold) / 2
    assert found.verdict == "fail"
    assert found.effects.table["parameter"].tolist() == ["x0", "x1"]
    assert found.failure.params == pytest.approx({"x0": edge}, abs=0.03)
    assert found.certificate.share == pytest.approx(edge, abs=0.35)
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
    assert (saved["format_version"], saved["verdict"]) == (2, found.verdict)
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
        patch.setattr("robust_gym.analysis.audit.run.find_exhibit", interrupt)
        with pytest.raises(KeyboardInterrupt):
            audit(idle, env, ranges, overwrite=True, **options)
    with pytest.raises(FileExistsError, match="other policies"):
        audit({"other": lambda observation: 1}, env, ranges, **options)
    before = Formula.played
    assert audit(idle, env, ranges, **options).to_dict() == whole
    assert MOST_REPLAYED <= Formula.played - before < 2 * MOST_REPLAYED


@given(st.integers(1, 60), st.integers(0, 50_000))
def test_the_stages_share_the_budget_or_name_the_least(size, episodes):
    space = Space([Span(str(i), -1.0, 1.0, 0.0, False, False) for i in range(size)])
    try:
        budget = share_out(episodes, space, Claim(0.05, 0.95))
    except ValueError as error:
        episodes = int(re.search(r"at least (\d+)", str(error))[1])
        budget = share_out(episodes, space, Claim(0.05, 0.95))
    assert budget.total == episodes
    assert budget.spare >= 0


def test_the_default_budget_can_certify_five_percent_of_twenty_parameters():
    space = Space([Span(str(i), -1.0, 1.0, 0.0, False, False) for i in range(20)])
    budget = share_out(8000, space, claim := Claim(0.05, 0.95))
    assert min(budget.verdict, budget.each_share) >= claim.least_episodes()
    assert budget.effect_worlds
