"""A log that does not mean what it says never gets a confident fit."""

import numpy as np
import pytest

from robust_gym import calibrate
from tests.calibration.arm import GAINS, MEASURED, WORN, Arm
from tests.robots.files import edited, write


def scaled(log, pattern, factor):
    return log.assign(**{name: factor * log[name] for name in log.filter(regex=pattern)})


def swapped(log, *kinds):
    names = {f"shoulder.{kind}": f"elbow.{kind}" for kind in kinds}
    return log.rename(columns=names | {new: old for old, new in names.items()})


def assert_nothing_is_claimed(fit, cause):
    assert cause in fit.problem
    assert str(fit).startswith(fit.problem)
    assert not fit.table.determined.any()
    assert fit.table.value.equals(fit.table.nominal)
    assert fit.ranges["mass_scale"] == (0.9, 1.1)


LOG, TORQUES = WORN.log(3, noise=3e-4), WORN.log(4, by_torque=True)


@pytest.mark.parametrize(
    ("limits", "options"), [('range="-2.5 2.5"', MEASURED), ("", GAINS)], ids=["limited", "free"]
)
@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (scaled(LOG, "position|target", 57.296), "angles are in degrees"),
        (scaled(LOG, "position", 57.296), "positions are in degrees"),
        (scaled(LOG, "target", 57.296), "targets are in degrees"),
        (scaled(TORQUES, "position", 57.296), "angles are in degrees"),
        (scaled(LOG, "time", 1000), "milliseconds"),
        (scaled(LOG, "elbow", -1), "sign of elbow is flipped"),
        (scaled(LOG, "elbow.position", -1), "sign of elbow.position is flipped"),
        (scaled(LOG, "shoulder.target", -1), "sign of shoulder.target is flipped"),
        (scaled(TORQUES, "elbow.torque", -1), "sign of elbow.torque is flipped"),
        (swapped(LOG, "position", "target"), "that shoulder and elbow are swapped"),
        (swapped(LOG, "position"), "positions of shoulder and elbow are swapped"),
        (swapped(TORQUES, "torque"), "commands of shoulder and elbow are swapped"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
@pytest.mark.slow
def test_a_mistake_is_named(tmp_path, log, cause, limits, options):
    with pytest.raises(ValueError, match=cause):
        calibrate(write(tmp_path / "arm.xml", Arm().xml(limits=limits)), log, **options)


def test_limits_that_are_too_tight_are_not_taken_for_degrees(tmp_path):
    model = write(tmp_path / "arm.xml", Arm().xml(limits='range="-0.1 0.1"'))
    with pytest.raises(ValueError, match="tighter limits"):
        calibrate(model, TORQUES)


def test_wrong_gains_are_named(arm_file):
    fit = calibrate(arm_file, Arm().log(), kp=40, kd=1)
    assert_nothing_is_claimed(fit, "kp and kd are about 0.5 times")


def test_exact_motors_let_the_mass_be_far_off(arm_file):
    fit = calibrate(arm_file, Arm(mass=2).log(3), **MEASURED, fit=["mass_scale"])
    assert fit.params["mass_scale"] == pytest.approx(2, rel=0.01)


def test_a_far_miss_is_said_first_and_saves_nothing(arm_file, tmp_path):
    shoved = LOG.assign(**{"elbow.position": LOG["elbow.position"] + 0.3 * np.sin(9 * LOG.time)})
    fit = calibrate(arm_file, shoved, **GAINS)
    assert_nothing_is_claimed(fit, "miss the log by far")
    with pytest.raises(ValueError, match="no fitted model"):
        fit.save(tmp_path / "fitted.xml")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("noise", [0, 0.003])
def test_a_log_in_which_nothing_moves_determines_nothing(arm_file, noise):
    still = LOG.assign(**{name: LOG[name][0] for name in LOG.columns[1:]})
    still["elbow.position"] += np.random.default_rng(0).normal(0, noise, len(still))
    assert_nothing_is_claimed(calibrate(arm_file, still, **GAINS), "Nothing moves")


@pytest.fixture
def two_arms(tmp_path):
    other = '<body><joint name="tail" frictionloss="0.2"/><geom size="0.1"/></body></worldbody>'
    text = edited(Arm().xml(), "</worldbody>", other)
    return write(
        tmp_path / "a.xml", edited(text, "</actuator>", '<motor joint="tail"/></actuator>')
    )


def test_a_missing_joint_that_does_not_matter_is_listed(two_arms):
    fit = calibrate(two_arms, LOG, **MEASURED)
    assert fit.missing == ("tail",)
    assert "The log lacks tail" in str(fit)
    assert fit.params == pytest.approx(WORN.params, rel=0.15, abs=0.02)


def test_a_joint_that_keeps_still_is_not_determined(two_arms):
    log = LOG.assign(**{"tail.position": 0, "tail.target": 0})
    fit = calibrate(two_arms, log, **GAINS)
    known = fit.table.set_index("parameter").determined
    assert known["joint_friction_nm:elbow"]
    assert not known.filter(like="tail").any()
    assert "moves no such joint" in str(fit)


def test_a_motor_that_is_off_is_a_far_miss(two_arms):
    log = LOG.assign(**{"tail.position": 0, "tail.target": 0.3 * np.sin(5 * LOG.time)})
    assert_nothing_is_claimed(calibrate(two_arms, log, **GAINS), "at tail")


def test_a_missing_joint_that_matters_is_refused(arm_file, two_arms):
    with pytest.raises(ValueError, match="depend on the angle of elbow"):
        calibrate(arm_file, LOG.filter(regex="time|shoulder"), **GAINS)
    with pytest.raises(ValueError, match="Only some of the logs have tail"):
        calibrate(two_arms, [LOG, LOG.assign(**{"tail.position": 0, "tail.target": 0})], **GAINS)
