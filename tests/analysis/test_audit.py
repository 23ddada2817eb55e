import html
import json
import re
from html.parser import HTMLParser

import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_gym import Report, audit
from robust_gym.analysis.budget import share_out
from robust_gym.analysis.space import Space
from robust_gym.evaluation.checkpoint import MOST_REPLAYED
from robust_gym.parameters.spans import Span
from tests.analysis.cases import Formula, formula, idle
from tests.helpers import CARTPOLE, balance

NASTY = '<script>$a_{b$ & "c"'


def slope(x, rng):
    return 10 - 2 * x[0] + rng.normal(0, 0.01)


class Tags(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.found = []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.found.append((tag, dict(attributes)))


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    page = tmp_path_factory.mktemp("audit") / "audit.html"
    env, ranges = formula(slope, size=2, labels=[NASTY, "idle"])
    before = Formula.played
    found = audit({NASTY: idle}, env, ranges, episodes=2000, output=page, progress=False)
    return found, page, Formula.played - before, env


def test_it_gives_the_three_answers_within_its_budget(audited, tmp_path):
    found, _, played, _ = audited
    assert played <= 2000
    assert found.random_score == pytest.approx(5, abs=2.5)
    assert found.threshold == pytest.approx(10 - (10 - found.random_score) / 5, abs=0.01)
    edge = (10 - found.threshold) / 2
    assert found.effects.table["parameter"].tolist() == [NASTY, "idle"]
    assert found.failure.params == pytest.approx({NASTY: edge}, abs=0.03)
    assert found.certificate.share == pytest.approx(edge, abs=0.35)
    (row,) = found.breaking_points.dropna().itertuples()
    means = found.curves.summary().query("parameter == @NASTY").set_index("value")["mean"]
    assert means[row.last_pass] >= found.threshold > means[row.first_fail]
    assert row.first_fail - row.last_pass == 0.25
    assert "a fifth of the way" in str(found)
    found.report.save(tmp_path)
    assert len(Report.load(tmp_path).episodes) == len(found.report.episodes)
    assert len(found.plot().axes) == 2


def test_the_page_loads_nothing_and_keeps_names_as_text(audited):
    text = audited[1].read_text(encoding="utf-8")
    tags = Tags(text).found
    assert not {tag for tag, _ in tags} & {"script", "link", "iframe", "a", "object"}
    sources = [found[key] for _, found in tags for key in ("src", "href", "srcset") if key in found]
    assert len(sources) == 5
    assert all(source.startswith("data:image/") for source in sources)
    assert not re.search(r"https?:|url\(|@import", text)
    assert NASTY in html.unescape(text)
    assert "cannot be told from 0" in text
    assert "No animation" in text


def test_the_json_holds_the_same_results(audited):
    found, page, _, _ = audited
    saved = json.loads(page.with_suffix(".json").read_text(), parse_constant=pytest.fail)
    assert saved["format_version"] == 1
    assert saved["policies"][NASTY]["failure"]["params"] == found.failure.params
    assert sorted(path.name for path in page.parent.iterdir()) == ["audit.html", "audit.json"]


def test_the_pages_code_replays_the_failure(audited):
    found, page, _, env = audited
    (code,) = re.findall("<pre>(.*?)</pre>", page.read_text(encoding="utf-8"), re.DOTALL)
    names = {"policy": idle, "make_env": env}
    exec(html.unescape(code), names)
    assert names["report"].summary()["mean"].item() == pytest.approx(found.failure.score)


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
        patch.setattr("robust_gym.analysis.audit.check_shares", interrupt)
        with pytest.raises(KeyboardInterrupt):
            audit(idle, env, ranges, overwrite=True, **options)
    with pytest.raises(FileExistsError, match="other policies"):
        audit({"other": lambda observation: 1}, env, ranges, **options)
    before = Formula.played
    resumed = audit(idle, env, ranges, **options)
    assert resumed.to_dict() == whole
    replayed = Formula.played - before - len(resumed.certificate.report.episodes)
    assert MOST_REPLAYED <= replayed < 2 * MOST_REPLAYED


def test_policies_stand_side_by_side_with_an_animation(tmp_path):
    found = audit(
        {"good": balance, "bad": lambda observation: 0},
        CARTPOLE,
        {"action_noise": (0, 1)},
        threshold=25,
        episodes=300,
        output=tmp_path / "both.html",
        max_episode_steps=30,
    )
    assert found.policies["good"].failure.params["action_noise"] > 0.3
    assert found.policies["bad"].verdict() == "It already fails in the nominal world."
    assert (tmp_path / "both.html").read_text().count("data:image/gif") == 1
    with pytest.raises(AttributeError, match="Choose one"):
        _ = found.failure


@pytest.mark.filterwarnings("ignore:.*diverged")
def test_a_policy_that_always_diverges_gets_a_page(tmp_path):
    env, ranges = formula(lambda x, rng: float("nan"), size=1)
    found = audit(idle, env, ranges, threshold=0, episodes=300, output=tmp_path / "a.html")
    assert "episodes diverge" in " ".join(found.failure.sentences())


@given(st.integers(1, 60), st.integers(0, 50_000))
def test_the_stages_share_the_budget_or_name_the_least(size, episodes):
    space = Space([Span(str(i), -1.0, 1.0, 0.0, False, False) for i in range(size)])
    try:
        budget = share_out(episodes, space)
    except ValueError as error:
        episodes = int(re.search(r"at least (\d+)", str(error))[1])
        budget = share_out(episodes, space)
    assert episodes - 5 < budget.total <= episodes
    assert budget.search_worlds >= 5 * size + 16


def test_the_default_budget_certifies_five_percent():
    space = Space([Span(str(i), -1.0, 1.0, 0.0, False, False) for i in range(20)])
    assert share_out(8000, space).failure_rate == 0.05
