"""What a reader of each page needs from it, as a browser shows it."""

import datetime
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import robust_gym
from robust_agents.cli.main import app
from robust_agents.finetuning import training
from robust_gym.evaluation.gym.simulator import GymSimulator
from robust_gym.evaluation.play import film
from tests.calibration.hanging import hanging_log
from tests.finetuning import toys
from tests.helpers import CARTPOLE, balance
from tests.page.cases import Ledge, holding, ledge
from tests.page.test_browser import browser, check_nothing_is_cut  # noqa: F401
from tests.page.test_code import Balancer, run_with

pytestmark = pytest.mark.slow
STANDS = {"require": "terminated == 0", "progress": False}
TEN = [*(f"part_{index}" for index in range(9)), "wind"]


@pytest.fixture
def look(browser, tmp_path, monkeypatch):  # noqa: F811
    """Opens a page, and checks that no word of it is cut on a narrow phone or on paper."""
    monkeypatch.chdir(tmp_path)
    tab = browser.new_page(offline=True)

    def opened(page="audit.html"):
        tab.goto(Path(page).absolute().as_uri())
        for width, media in (320, "screen"), (718, "print"), (1280, "screen"):
            tab.set_viewport_size({"width": width, "height": 720})
            tab.emulate_media(media=media)
            check_nothing_is_cut(tab, width)
        return tab

    yield opened
    tab.close()


def text(tab, selector="body"):
    return " ".join(" ".join(tab.locator(selector).all_inner_texts()).split())


def rows(tab, selector):
    lines = tab.locator(f"{selector} tbody tr").all_inner_texts()
    return [[cell.strip() for cell in line.split("\t")] for line in lines]


def saved():
    (found,) = json.loads(Path("audit.json").read_text())["policies"].values()
    return found


def command(line):
    return CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)


def test_a_policy_that_fails_some_nominal_episodes_is_shown_failing_there(look):
    robust_gym.audit(holding(0.62), *ledge(lambda x, rng: rng.random() + 0.1 * x[0]), **STANDS)
    tab = look()
    assert "even with nothing shifted" in text(tab, ".lead")
    assert re.search(r"fails in the nominal world, in \d+ of \d+ episodes", text(tab, ".failure"))
    assert "The nominal run ends at step 3" in text(tab, ".film")
    assert saved()["shown"]["params"] == {}


def test_the_film_marks_a_nominal_run_that_fails_too(look, monkeypatch):
    takes, side_by_side = [], film.side_by_side
    monkeypatch.setattr(film, "side_by_side", lambda *a: takes.extend(a[0]) or side_by_side(*a))

    class Filmed(Ledge):
        """Every episode that is watched fails."""

        def reset(self, **options):
            started = super().reset(**options)
            self.weight += Filmed.is_watched
            return started

    def watch(*args, watch=GymSimulator.watch):
        Filmed.is_watched = 9
        return watch(*args)

    Filmed.is_watched = 0
    monkeypatch.setattr(GymSimulator, "watch", watch)
    robust_gym.audit(holding(0.5), *ledge(lambda x, rng: x[0], kind=Filmed), **STANDS)
    assert [take.fails for take in takes] == [True, True]
    assert "The nominal run fails too." in text(look(), ".film")


def test_the_limit_that_matters_comes_first(look):
    found = robust_gym.audit(balance, CARTPOLE, max_episode_steps=100, episodes=2500, **STANDS)
    causes, tab = found.causes["parameter"].tolist(), look()
    assert {"obs_delay", "action_delay"} <= set(causes)
    assert [row[0] for row in rows(tab, ".limits")][: len(causes)] == causes
    assert f"mostly with {causes[0]} above" in text(tab, ".lead")
    assert "That is one failure in about 39 seconds." in text(tab, ".terms")


def test_an_env_that_fails_a_little_everywhere_has_no_limits(look):
    env, ranges = ledge(lambda x, rng: float(rng.random() < 0.03) + 1e-3 * x.sum(), steps=1)
    robust_gym.audit(holding(0.5), env, ranges, **STANDS)
    assert [row[1:] for row in rows(look(), ".limits")] == [
        ["0 to 1", "no limit found", "0 to 1"]
    ] * 2
    assert {(row["alone_high"], row["fails_high"]) for row in saved()["limits"]} == {(1, None)}


def test_the_safe_limits_end_below_a_level_that_always_fails(look):
    robust_gym.audit(holding(0.97), *ledge(lambda x, rng: x[0], ["payload"], steps=1), **STANDS)
    ((_, together, alone, _),) = rows(look(), ".limits")
    for cell in together, alone:
        assert 0.9 < float(cell.removeprefix("0 to ")) < 0.97


@pytest.mark.parametrize("seed", range(3))
def test_the_nearest_failure_has_only_the_shifts_that_it_needs_everywhere(look, seed):
    def load(x, rng):
        return min(x[2], x[9]) + 1e-4 * x.sum() + rng.normal(0, 0.02)

    options = {"summary": "audit.md", "seed": seed, **STANDS}
    robust_gym.audit(holding(0.5), *ledge(load, TEN, steps=1), **options)
    shifts, tab = saved()["shown"]["params"], look()
    assert shifts == saved()["failure"]["params"]
    assert set(shifts) == {"part_2", "wind"}
    for said in text(tab, ".failure"), Path("audit.md").read_text().replace("\\", ""):
        for name, level in shifts.items():
            assert re.search(re.escape(f"{name} at {level:g}") + r"(?!\.?\d)", said)


def test_the_code_shows_where_to_put_a_policy_that_only_the_reader_can_make(look, capsys):
    robust_gym.audit(Balancer(), CARTPOLE, {"obs_bias": (0, 1)}, max_episode_steps=30, **STANDS)
    run_with(look().locator("pre").last.inner_text(), policy=Balancer())
    assert "8 of 8 episodes failed" in capsys.readouterr().out


@pytest.mark.parametrize("chance", [1, 0.3])
def test_a_comparison_names_the_place_where_it_is_worse(look, chance):
    def load(x, rng):
        return float(x[9] > 0.4 and rng.random() < chance) + 1e-3 * x.sum()

    change = robust_gym.compare(
        holding(2), holding(0.5), *ledge(load, TEN, 1), output="c.html", **STANDS
    )
    tab = look("c.html")
    level = re.fullmatch(r".* more often, mostly with wind above (.*)\.", text(tab, ".lead"))[1]
    assert float(level) == pytest.approx(0.4, abs=0.1)
    worlds = [row[0] for row in rows(tab, ".failure")]
    assert len(worlds) == len(change.regressions) == (chance == 1)
    assert all(re.fullmatch(r"wind at [\d.]+", world) for world in worlds)
    assert tab.locator(".film img:visible").count() == tab.locator("pre").count() == 1


def test_a_comparison_gives_its_files_ranges_and_date_and_which_way_is_worse(look):
    robot = robust_gym.robots.load("quadruped")
    for name in "last week.onnx", "today.onnx":
        Path(name).write_bytes(robot.policy.onnx_bytes)
    options = "--range payload_kg=0,1 --episodes 8 --max-episode-steps 20 --jobs 1"
    command(f"compare quadruped 'last week.onnx' today.onnx {options} --require 'fell == 0'")
    tab = look("compare.html")
    assert "'last week.onnx', and the new one is 'today.onnx'" in text(tab, ".terms")
    assert rows(tab, ".ranges") == [["payload_kg", "up to 1 kg"]]
    assert str(datetime.date.today()) in text(tab, "footer")
    worse = {row[0]: row[-1] for row in rows(tab, ".changes")}
    assert (worse.pop("episode_return"), set(worse.values())) == ("lower", {"higher"})


@pytest.mark.parametrize(
    ("gain", "status", "word", "lead"),
    [
        (0.9, 0, "repaired", "Deploy out/policy.onnx."),
        (0, 3, "not repaired", "No policy was written."),
    ],
)
def test_a_repairs_page_is_in_step_with_its_exit_status(
    look, monkeypatch, gain, status, word, lead
):
    """In place of training it gets a gain, and with that a bias that loses some worlds."""

    def set_weights(trainer, *_):
        weights, bias = trainer._learner.average.parameters()
        weights.view(-1)[0], bias[0] = gain, 0.4 * gain

    def lopsided(env, action):
        miss = abs(action[0] - 0.36 - 0.9 * env.wind) if env.wind > 0.25 else abs(action[0])
        return env.seen, 1 - float(miss), True, False, {}

    toys.shrink(monkeypatch)
    toys.upright("old.onnx")
    monkeypatch.setattr(training.Trainer, "_train", set_weights)
    monkeypatch.setattr(toys.Aim, "step", lopsided)
    options = "--range wind=0,1 --require episode_return>=0.6 --steps 128 --tolerance 9 --jobs 1"
    done = command(f"repair tests.finetuning.toys:aim old.onnx {options} --episodes 200")
    tab = look("out/compare.html")
    assert (done.exit_code, text(tab, ".word").lower(), text(tab, ".lead")) == (status, word, lead)
    red, green, _ = map(int, re.findall(r"\d+", tab.evaluate(COLOUR)))
    assert (green > red) == Path("out/policy.onnx").exists() == (status == 0)
    assert ("First read the regressions" in text(tab, ".verdict")) == (status == 0)


COLOUR = "getComputedStyle(document.querySelector('.word')).color"


def test_a_calibrations_commands_run_and_keep_the_fit(look, monkeypatch):
    hanging_log(2.2).filter(regex="time|F[LR]_").to_csv("my log.csv", index=False)
    monkeypatch.setattr("robust_gym.calibration.report.advice.NOTICEABLY", 0)
    fits = "--fit joint_friction_nm:F?_calf_joint --fit mass_scale --exact tilt --exact sway"
    command(f"calibrate quadruped 'my log.csv' --kp 25 --kd 0.6 {fits} --output fit")
    tab = look("fit/calibration.html")
    assert "It rests on my log.csv, with servo gains of kp 25 and kd 0.6." in text(tab, ".terms")
    refit, audit = (
        line.removeprefix("robust-gym ") for line in tab.locator("pre").all_inner_texts()
    )
    assert command(refit).exit_code == 0
    by_joint = {f"joint_friction_nm:{leg}_calf_joint" for leg in ("FL", "FR")}
    assert set(robust_gym.load_ranges("fit/by-joint/ranges.toml")) == {*by_joint, "mass_scale"}
    assert command(f"{audit} --episodes 20 --max-episode-steps 3 --jobs 1").exit_code == 0
    assert "mass_scale" in [row["parameter"] for row in saved()["limits"]]


class Costly(Ledge):
    def step(self, action):
        observation, *_ = super().step(action)
        reward = np.nan if self.weight > action[0] else 1.0
        return observation, reward, False, self.time == self.steps, {"cost": 10 * observation[0]}


def test_a_cost_is_shown_with_its_threshold(look, monkeypatch):
    takes, side_by_side = [], film.side_by_side
    monkeypatch.setattr(film, "side_by_side", lambda *a: takes.extend(a[0]) or side_by_side(*a))
    cost = {"metric": "cost", "higher_is_better": False, "threshold": 6, "progress": False}
    robust_gym.audit(holding(2), *ledge(lambda x, rng: x[0], kind=Costly), **cost)
    tab = look()
    assert re.search(r"breaks cost <= 6 with 6\.\d+\.", text(tab, ".film"))
    assert {take.score for take in takes} == {"cost"}
    first = tab.locator(".charts figure").first
    assert (first.locator("h4").inner_text(), first.locator(".level").count()) == ("cost", 1)


@pytest.mark.filterwarnings("ignore:.*diverged")
def test_an_episode_that_diverged_is_called_so(look):
    env, ranges = ledge(lambda x, rng: x[0], kind=Costly)
    robust_gym.audit(holding(0.5), env, ranges, threshold=2, progress=False)
    said = text(look(), ".film")
    assert "The shifted run diverged or gave NaN at step 3." in said
    assert "breaks" not in said
