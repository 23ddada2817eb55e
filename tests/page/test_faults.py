"""Ways in which a page could mislead its reader, or fail to reach them."""

import base64
import io
import re
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from robust_gym import Param, Perturb, audit
from robust_gym.evaluation.play import film
from tests.analysis.cases import Formula, formula, idle, set_coordinate
from tests.helpers import balance
from tests.page.cases import LONG_NAMES, THREE, Ledge, heaviest_of_most, holding, ledge, weighed
from tests.page.reading import text_of

STANDS = {"require": "terminated == 0"}


@pytest.fixture
def page(tmp_path):
    return tmp_path / "audit.html"


@pytest.fixture
def run(page):
    return partial(audit, output=page, progress=False, overwrite=True)


def swing_up(observation):
    cos, sin, speed = observation
    if cos > 0.85:
        return np.float32([np.clip(-10 * np.arctan2(sin, cos) - 2 * speed, -2, 2)])
    return np.float32([2 * np.sign(speed * (15 * (1 - cos) - speed**2 / 2))])


@pytest.mark.slow
def test_cartpole_gets_a_decision_its_limits_and_the_nearest_failure_seen(run, page):
    ranges = {"obs_bias": (0, 0.5), "action_noise": (0, 0.5), "force_scale": (0.5, 2)}
    found = run(balance, "CartPole-v1", ranges, 40, 700, max_episode_steps=40)
    text = text_of(page)
    assert found.verdict == "fail"
    assert "Up to 5% of episodes may fail" in text
    assert "it takes obs_bias up to" in text.lower()
    assert "data:image/gif" in page.read_text()
    (policy,) = found.policies.values()
    certain = [
        abs(curve.span.position(level.value))
        for curve in policy.curves
        for level in curve.levels
        if level.rate.failures == level.rate.episodes
    ]
    assert found.failure.distance <= min(certain)


@pytest.mark.slow
def test_a_pendulum_that_fails_unshifted_has_one_mean_and_blames_no_shift(run, page):
    found = run(swing_up, "Pendulum-v1", {"gravity_scale": (0.5, 2)}, -50, 110)
    text = text_of(page)
    assert "even with nothing shifted" in text
    assert "It breaks with" not in text
    assert re.findall(r"mean return was (\S+)\.", text) == [f"{found.nominal_score:.4g}"]
    assert found.failure.nominal_score == found.nominal_score


def test_a_failure_inside_the_certified_ranges_is_explained(run, page):
    found = run(holding(1.25), *ledge(weighed), episodes=1000, **STANDS)
    assert (found.verdict, found.failure.found) == ("pass", True)
    assert "lies inside the certified ranges, where up to 5% of episodes may fail" in text_of(page)


def test_no_limit_covers_a_failure_that_lies_between_two_levels(run):
    env, ranges = formula(lambda x, rng: -1 if 0.3 < x[0] < 0.45 else 1 + x[0], size=1)
    found = run(idle, env, ranges, 0, 1000)
    assert 0.3 < found.failure.params["x0"] < 0.45
    assert found.limits["alone_high"].item() <= 0.3


def test_the_nearest_failure_is_no_further_than_one_on_a_curve(run):
    env, ranges = formula(lambda x, rng: 0.24 - x[0] + 0.001 * x[1:].sum(), size=5)
    found = run(idle, env, ranges, 0, 1500)
    means = found.curves.summary().query("parameter == 'x0' and mean < 0")
    assert list(found.failure.params) == ["x0"]
    assert found.failure.params["x0"] <= means["value"].min()


@pytest.mark.parametrize("seed", range(4))
def test_a_rate_under_its_threshold_is_not_called_a_failure(run, page, seed):
    env, ranges = ledge(lambda x, rng: float(rng.random() < 0.11), names=["wind"], steps=1)
    asked = {"metric": "terminated", "higher_is_better": False, "seed": seed, "failure_rate": 0.2}
    assert not run(holding(0.5), env, ranges, 0.2, 400, **asked).failure.found
    assert "It breaks" not in text_of(page)


@pytest.mark.slow
@pytest.mark.parametrize(("load", "failing"), [(heaviest_of_most, 23), (lambda x, rng: x[39], 1)])
def test_among_forty_parts_every_failing_curve_is_shown_and_comes_first(run, page, load, failing):
    run(holding(0.6), *ledge(load, LONG_NAMES, steps=1), episodes=900, **STANDS)
    curves = text_of(page).partition("One change at a time")[2]
    names = re.findall(r"body_mass\w+", curves.partition("All the changes together")[0])
    assert set(names[:failing]) == set(LONG_NAMES[-failing:])


@pytest.mark.slow
def test_three_policies_are_ranked_whatever_their_order(run, page):
    env, ranges = formula(lambda x, rng: 10 - 4 * abs(x[0]) + rng.normal(0, 0.1), size=1)
    policies = {name: partial(lambda a, _: a, a) for name, a in (("b", 0), ("c", 0), ("a", 1))}
    written = set()
    for order in "abc", "cab", "bca":
        found = run({name: policies[name] for name in order}, env, ranges, episodes=400)
        written.add((page.read_text(), page.with_suffix(".json").read_text()))
    assert len(written) == 1
    assert found.ranking["policy"].tolist() == ["b", "c", "a"]
    assert "None failed less often than b, but it cannot be told from c." in text_of(page)
    with pytest.raises(AttributeError, match="Choose one"):
        _ = found.failure


@pytest.mark.slow
def test_a_ranking_has_differences_with_intervals(run, page):
    ranking = run(THREE, *ledge(weighed, steps=1), episodes=500, **STANDS).ranking
    assert ranking["policy"].tolist() == ["strong", "middling", "weak"]
    for row in ranking[1:].itertuples():
        pattern = rf"{row.policy} fail \S+ (\S+) \((\S+) to (\S+)\)"
        said = [float(each) / 100 for each in re.search(pattern, text_of(page)).groups()]
        assert said == pytest.approx([row.difference, row.low, row.high], abs=0.001)


@pytest.mark.filterwarnings("ignore:.*diverged")
@pytest.mark.parametrize("chance", [0.3, 1])
def test_the_verdict_says_when_episodes_give_nan(run, page, chance):
    env, ranges = formula(lambda x, rng: np.nan if rng.random() < chance else 5 + x[0], size=1)
    found, text = run(idle, env, ranges, 0, 300), text_of(page)
    assert found.verdict == "fail"
    assert np.isnan(found.nominal_score)
    assert re.search(r"(\d+) of \d+ episodes failed .*? Of those, \1 diverged or gave NaN", text)
    assert "mean return was" not in text


class Blind(Ledge):
    def render(self):
        raise RuntimeError("no <display>")


def test_an_env_that_cannot_draw_still_gets_its_page(run, page):
    run(holding(0.5), *ledge(weighed, kind=Blind), episodes=250, **STANDS)
    assert re.search("There is no film: .*no <display>", text_of(page))
    assert "Why that episode failed" in text_of(page)
    assert page.with_suffix(".json").exists()


class Late(Ledge):
    """To save time, only an episode that will fall is long."""

    def reset(self, **options):
        started = super().reset(**options)
        self.steps = 1101 if self.weight > 0.97 else 1
        return started


@pytest.mark.slow
def test_the_film_shows_a_late_failure_and_pauses_on_it(run, page):
    env, ranges = ledge(lambda x, rng: x[0], names=["payload"], kind=Late)
    run(holding(0.97), env, ranges, episodes=400, **STANDS)
    assert "The shifted run ends at step 1,101, and breaks terminated == 0." in text_of(page)
    gif = Image.open(
        io.BytesIO(base64.b64decode(re.search('gif;base64,(.*?)"', page.read_text())[1]))
    )
    banner, usual_ms = (gif.width - 2, 2), gif.info["duration"]
    assert gif.convert("RGB").getpixel(banner) == (255, 255, 255)
    gif.seek(gif.n_frames - 1)
    red, green, _ = gif.convert("RGB").getpixel(banner)
    assert red > 2 * green
    assert gif.info["duration"] >= film.PAUSE_MS > 10 * usual_ms


def test_a_narrow_range_gets_enough_digits(run, page):
    params = {"gain": Param(partial(set_coordinate, 0), nominal=1.0, low=0.9995, high=1.0005)}

    def make():
        return Perturb(Formula(lambda x, rng: 1.00021 - (x[0] or 1), 1), params)

    run(idle, make, {"gain": (0.9995, 1.0005)}, 0, 600)
    text = text_of(page)
    holds, fails = map(float, re.search(r"Holds up to (\S+)\. At (\S+),", text).groups())
    assert 1 < holds <= 1.00021 < fails < 1.0005
    assert 1.00021 < float(re.search(r"It breaks with gain at (\S+)\.", text)[1]) <= fails
    ticks = re.findall(r'"middle">(.*?)<', page.read_text().partition("One change at a time")[2])
    assert len(set(ticks)) == len(ticks) > 1


class Markup(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href", "onload")]

    def handle_data(self, data):
        self.text += data


def test_names_stay_text_everywhere(run, page, tmp_path):
    names = ['<script>$a_{b$ & "c" onload="d', "*e* | [f](g) `h` {{ 1 }}"]
    policies = {"</title><a href=i>~~j~~": holding(0.5), "\x1b[31mk\n# l": holding(0.8)}
    summary = tmp_path / "summary.md"
    found = run(policies, *ledge(weighed, names), episodes=300, summary=summary, **STANDS)
    in_page = Markup(page.read_text(encoding="utf-8"))
    assert not in_page.tags & {"script", "link", "iframe", "a", "object"}
    assert all(link.startswith("data:image/") for link in in_page.links)
    markdown = MarkdownIt().enable(["table", "strikethrough"])
    in_summary = Markup(markdown.render(summary.read_text(encoding="utf-8")))
    assert in_summary.tags == {
        "h2",
        "h3",
        "p",
        "strong",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    for text in in_page.text, in_summary.text, str(found):
        assert all(name in text for name in (*names, next(iter(policies))))
    assert "\x1b" not in str(found) + in_summary.text
    assert r"\x1b[31mk # l" in str(found)
