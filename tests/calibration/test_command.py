"""`robust-gym calibrate`: its files, its page, and the audit that follows it."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pandas as pd
import pytest

import robust_gym
from robust_gym import robots
from robust_gym.calibration.logs.stretches import read_logs
from robust_gym.calibration.report import outputs
from robust_gym.calibration.report.advice import Call
from robust_gym.parameters.spans import read_ranges
from tests.calibration.arm import EXACT, Arm
from tests.calibration.hanging import KNEE_FRICTION, MASS_SCALE, RATE, hanging_log, played
from tests.cli.test_commands import run  # noqa: F401
from tests.helpers import FIXTURES, ROOT
from tests.page.reading import text_of

# ruff: noqa: F811

MODEL = ROOT / "robust_gym/robots/quadruped/model.xml"
KNEES = "joint_friction_nm:*_calf_joint"
FIT = f"--fit {KNEES} --fit mass_scale"
ALL_EXACT = " ".join(f"--exact {name}" for name in EXACT)
FILES = ["calibration.html", "fitted.xml", "ranges.toml"]


@pytest.fixture(scope="module")
def log():
    """Of one leg."""
    return hanging_log(2.2).filter(regex="time|FL_")


@pytest.fixture(scope="module")
def fit(log):
    return robust_gym.calibrate(MODEL, log, fit=[KNEES, "mass_scale", "joint_damping:RR_hip_joint"])


def write(fit, folder, overwrite=False):
    with outputs.opened(Path(folder), overwrite, MODEL) as opened:
        return outputs.write(fit, Call([str(MODEL)], ["log.csv"]), opened)


def contents(folder):
    return {path.name: path.read_bytes() for path in sorted(Path(folder).glob("[!.]*"))}


@pytest.mark.slow
def test_excite_then_calibrate_then_audit(run):
    run(f"calibrate quadruped --excite --seconds 8 --rate {RATE}")
    played(pd.read_csv("targets.csv")).to_csv("log.csv", index=False)
    assert "determines 11 of 11" in run("calibrate quadruped log.csv --output .")
    ranges = robust_gym.load_ranges("ranges.toml")
    assert ranges["mass_scale"][0] < 1 < MASS_SCALE < ranges["mass_scale"][1]
    run(f"calibrate quadruped log.csv --output . --overwrite {ALL_EXACT}")
    ranges = robust_gym.load_ranges("ranges.toml")
    assert ranges[KNEES][0] < KNEE_FRICTION < ranges[KNEES][1] < 1.1 * KNEE_FRICTION
    assert ranges["mass_scale"][0] < MASS_SCALE < ranges["mass_scale"][1] < 1.05 * MASS_SCALE

    short = "--episodes 400 --max-episode-steps 10 --jobs 1"
    run(f"audit quadruped --ranges ranges.toml --range payload_kg=0,1 {short}")
    (found,) = json.loads(Path("audit.json").read_text())["policies"].values()
    limits = {row["parameter"]: row["nominal"] for row in found["limits"]}
    assert limits == {name: ends.nominal for name, ends in ranges.items()} | {"payload_kg": 0}


def test_the_command_writes_three_files_and_replaces_none_unasked(run, log):
    theirs = log.rename(columns=lambda name: re.sub(r"(.*)\.position", r"q \1", name))
    theirs[:110].to_csv("first.csv", sep=";", decimal=",")
    pd.concat([theirs[110:], theirs[:60]]).to_parquet("second.parquet")
    line = f"calibrate {MODEL} first.csv second.parquet --kp 25 --kd 0.6 {FIT} --json"
    line += f" {ALL_EXACT}"
    line += " --column 'position=q {joint}'"
    knees, mass = json.loads(run(line))["parameters"]
    assert [knees["value"], mass["value"]] == pytest.approx([KNEE_FRICTION, MASS_SCALE], rel=0.05)
    assert list(before := contents("calibration")) == FILES
    ranges = robust_gym.load_ranges("calibration/ranges.toml")
    assert (*ranges[KNEES], ranges[KNEES].nominal) == (knees["low"], knees["high"], knees["value"])
    saved = mujoco.MjModel.from_xml_path("calibration/fitted.xml")
    assert saved.joint("FL_calf_joint").frictionloss[0] == pytest.approx(knees["value"])

    assert "--overwrite" in run(line, fails=True)
    assert contents("calibration") == before


def test_a_failed_write_leaves_the_earlier_files(fit, tmp_path, monkeypatch):
    for name in FILES:
        (tmp_path / name).write_text("earlier")
    write_text = outputs.write_text

    def on_a_full_disk(path, text):
        if path.suffix == ".toml":
            raise OSError("No space left")
        write_text(path, text)

    with monkeypatch.context() as patch:
        patch.setattr(outputs, "write_text", on_a_full_disk)
        with pytest.raises(OSError, match="No space"):
            write(fit, tmp_path, overwrite=True)
    assert contents(tmp_path) == dict.fromkeys(FILES, b"earlier")
    write(fit, tmp_path, overwrite=True)
    assert b"earlier" not in contents(tmp_path).values()


def test_an_untrusted_fit_gets_only_a_page_and_leaves_an_earlier_fit(run, log, fit):
    write(fit, "calibration")
    before = contents("calibration")
    log.assign(**log.drop(columns="time").iloc[0]).to_csv("still.csv")
    assert run(f"calibrate {MODEL} still.csv {FIT} --overwrite", fails=True) == "3"
    after = contents("calibration")
    assert after.pop("untrusted.html")
    assert after == before
    text = text_of(Path("calibration/untrusted.html"))
    assert "Do not use This fit cannot be trusted. Nothing moves" in text[:200]
    assert not re.search("fitted|ranges.toml", text)


@pytest.mark.parametrize("is_released", [False, True])
def test_a_trusted_fit_removes_an_untrusted_page(fit, tmp_path, is_released):
    if is_released:
        shutil.copy(FIXTURES / "calibration-folder-1" / "untrusted.html", tmp_path)
    else:
        write(replace(fit, problem="Nothing moves."), tmp_path)
    assert list(contents(tmp_path)) == ["untrusted.html"]
    write(fit, tmp_path)
    assert list(contents(tmp_path)) == FILES


def test_the_page_has_the_verdict_then_the_values_the_advice_and_the_joints(fit, tmp_path):
    page, _, ranges = write(fit, tmp_path)
    text, knees, errors = text_of(page), fit.estimates[0], 1000 * fit.errors.loc["FL_calf_joint"]
    in_order = [
        "Partly fitted",
        f"{KNEES} (N m) 0.1 {knees.value:.3g} {knees.low:.3g} to {knees.high:.3g}",
        "joint_damping:RR_hip_joint (N m s/rad) 0.05 not determined",
        *(confusion.sentence for confusion in fit.confusions),
        "FL_calf_joint (rad)",
        f"{errors['before']:.1f} mrad as given, {errors['after']:.1f} fitted",
    ]
    places = [text.index(each) for each in in_order]
    assert places == sorted(places)
    assert not re.search("<script|https?:", page.read_text())
    assert re.search(r"RR_hip_joint.*# not determined", ranges.read_text())
    assert "less well" not in text


def test_the_page_names_a_joint_that_got_worse_and_keeps_names_as_text(fit, tmp_path, monkeypatch):
    thigh_off = np.array([0, 0.1, 0])
    windows = tuple(replace(each, after=each.after + thigh_off) for each in fit.windows)
    monkeypatch.setattr(fit.stand, "name", "<img src=x>")
    page, *_ = write(replace(fit, windows=windows), tmp_path)
    assert "follows FL_thigh_joint less well" in text_of(page)
    assert "<img" not in page.read_text()


def test_the_plot_shows_a_stretch_that_was_held_out(fit):
    knee, figure = fit.traces[2], fit.plot()
    (window,) = [each for each in fit.windows if each.time[0] == knee.position.time[0]]
    drawn = [line.get_ydata() for line in figure.axes[4].lines]
    assert window.held_out
    assert np.array_equal(drawn, np.array([window.logged, window.before, window.after])[..., 2])
    assert figure.axes[4].get_title("left") == "FL_calf_joint"


def test_excite_writes_the_logs_own_columns(run):
    line = "calibrate quadruped --excite --seconds 5 --rate 50 --amplitude 0.1 --speed 1"
    assert "5 s at 50 Hz, up to 0.1 rad" in run(f"{line} --pose FL_hip_joint=0.2")
    targets = pd.read_csv("targets.csv")
    assert list(targets)[:2] == ["time", "FL_hip_joint.target"]
    assert targets.iloc[-1, :2].tolist() == [5, 0.2]
    assert "--overwrite" in run(line, fails=True)


@pytest.mark.parametrize("joint", ["=1+1", "+A1", "-A1", "@SUM(A1)"])
def test_no_header_of_the_targets_is_a_formula_and_a_log_may_keep_them(run, joint):
    Path("arm.xml").write_text(Arm().xml().replace("elbow", joint).replace("shoulder", "1"))
    run("calibrate arm.xml --excite --seconds 5 --rate 20")
    log = pd.read_csv("targets.csv")
    assert list(log) == ["time", "1.target", f"'{joint}.target"]
    log[["1.position", f"{joint}.position"]] = 0.0
    assert read_logs(log, ["1", joint])[0].has_target.all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Name a log"),
        ("log.csv --excite", "--excite takes no log"),
        ("log.csv --speed 2", "need --excite"),
        ("log.csv --kp high", "--kp takes a number"),
        ("log.csv --output page.html", "must be a folder"),
        ("absent.csv", "absent.csv"),
        ("--excite --output out", "must end in .csv"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(arguments, message, run):
    assert message in run(f"calibrate {MODEL} {arguments}", fails=True)


def test_fitted_ranges_are_refused_on_the_fitted_model(fit, tmp_path):
    write(fit, tmp_path)
    ranges = tmp_path / "ranges.toml"
    assert read_ranges(robots.load("quadruped").parameters, ranges)
    fitted = robots.load("quadruped", model=tmp_path / "fitted.xml")
    with pytest.raises(ValueError, match=r"already holds the fitted mass_scale.*twice"):
        read_ranges(fitted.parameters, ranges)
    assert read_ranges(fitted.parameters, {"mass_scale": (0.9, 1.2)})
