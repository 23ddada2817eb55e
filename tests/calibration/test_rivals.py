"""A machine that is not as stated gets ranges that hold the truth, or no trust."""

import pytest

from robust_gym import calibrate, excite
from tests.calibration.arm import EXACT, GAINS, WORN, Arm
from tests.calibration.leg import KINDS, LOG_DT, Leg, drawn
from tests.calibration.test_mistakes import assert_nothing_is_claimed
from tests.helpers import first_or_study
from tests.robots.files import write

MOTORS = ["kp", "kd", "motor_strength"]
STAND = ["gravity_compensation", "tilt", "sway"]


@pytest.fixture(scope="module")
def fit_of(tmp_path_factory):
    def fit(leg, seed=0, seconds=5, stated=None, **options):
        model = write(tmp_path_factory.mktemp("leg") / "leg.xml", (stated or Leg()).xml())
        targets = excite(model, seconds=seconds, rate=1 / LOG_DT, seed=seed)
        return calibrate(model, leg.log(targets, seed=seed), **options)

    return fit


def missed(fit, truth):
    return [name for name, (low, high) in fit.ranges.items() if not low <= truth[name] <= high]


def test_the_ranges_hold_heavier_links_and_weaker_motors_and_the_text_names_both(arm_file):
    fit = calibrate(arm_file, Arm().log(3, gains={"kp": 16, "kd": 0.4}), **GAINS)
    assert fit.params["mass_scale"] == pytest.approx(1.25, rel=0.02)
    assert not missed(fit, Arm().params)
    (confusion,) = [one for one in fit.confusions if "kp_scale" in one.rivals]
    assert "mass_scale" in confusion.parameters
    assert "0.80 times the stated torque" in confusion.sentence
    assert "weigh the links" in confusion.sentence
    assert confusion.sentence in str(fit)


def test_weak_motors_in_a_log_of_torques(arm_file):
    log = WORN.log(3, by_torque=True)
    log[["shoulder.torque", "elbow.torque"]] /= 0.85
    fit = calibrate(arm_file, log, exact=STAND)
    assert fit.problem is None
    assert not missed(fit, WORN.params)


def test_what_is_exact_widens_no_range(arm_file):
    fit = calibrate(arm_file, WORN.log(3), **GAINS, exact=EXACT)
    assert fit.ranges["mass_scale"] == pytest.approx((WORN.mass, WORN.mass), abs=0.03)
    assert not fit.confusions


@pytest.mark.slow
def test_with_the_links_weighed_the_motors_are_measured(arm_file):
    log = Arm().log(3, gains={"kp": 15, "kd": 0.375})
    fit = calibrate(arm_file, log, **GAINS, exact=["mass", *STAND])
    assert "mass_scale" not in fit.params
    assert "kp_scale = 0.7" in str(fit)


@pytest.mark.slow
def test_a_kd_that_no_damping_explains_is_named_and_can_be_fitted(arm_file):
    log, options = Arm().log(3), {"kp": 20, "kd": 1.25, "exact": STAND}
    assert "kd_scale = 0." in calibrate(arm_file, log, **options).problem
    fit = calibrate(arm_file, log, **options, fit=["kd_scale"])
    assert fit.problem is None
    assert not missed(fit, {"kd_scale": 0.4})


def test_a_value_that_is_stuck_at_a_bound_is_not_determined(arm_file):
    fit = calibrate(arm_file, Arm().log(3), kp=20, kd=0.73, exact=STAND)
    damping = fit.table[fit.table.parameter.str.contains("damping")]
    assert fit.problem is None
    assert damping.value.tolist() == [0, 0]
    assert not damping.determined.any()
    assert not missed(fit, Arm().params)
    assert "stuck at a bound of joint_damping:shoulder" in str(fit)


@pytest.mark.parametrize("names", [["mass_scale", "joint_damping"], ["joint_friction_nm:elbow"]])
def test_naming_parameters_switches_no_check_off(arm_file, names):
    fit = calibrate(arm_file, Arm().log(2.5), kp=40, kd=1, fit=names, exact=STAND)
    assert "kp and kd are about 0.5 times" in fit.problem


def test_what_is_not_named_does_not_bend_what_is(arm_file):
    arm = Arm(friction=(0.3, 0.2), mass=1.15)
    fit = calibrate(arm_file, arm.log(3), **GAINS, fit=["joint_friction_nm:shoulder"], exact=EXACT)
    assert fit.params == pytest.approx({"joint_friction_nm:shoulder": 0.3}, rel=0.03)
    assert "The log also shows mass_scale = 1.15" in str(fit)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("leg", "stated", "note"),
    [
        (Leg(tilt_deg=(9, -12, 0)), Leg(), "tilted by 15 degrees"),
        (Leg(gravity_compensation=1), Leg(), "carry 100% more"),
        (Leg(gravity_compensation=0.5), Leg(gravity_compensation=1), "carry 50% less"),
    ],
    ids=["tilt", "compensation", "less compensation"],
)
def test_other_gravity_is_found_and_allowed_for(fit_of, leg, stated, note):
    fit = fit_of(leg, stated=stated, exact=MOTORS)
    assert note in fit.notes[0]
    assert not missed(fit, leg.params)
    assert fit.error_after < 0.001


@pytest.mark.slow
def test_a_base_on_its_side_is_not_taken_for_flipped_joints(fit_of):
    fit = fit_of(Leg(tilt_deg=(90, 0, 0)), exact=MOTORS)
    assert_nothing_is_claimed(fit, "tilted by about 90 degrees")


@pytest.mark.slow
@pytest.mark.parametrize("exact", [[], MOTORS])
def test_a_soft_stand_is_not_taken_for_lighter_links(fit_of, exact):
    leg = Leg(sway_hz=0.7)
    fit = fit_of(leg, exact=exact)
    assert fit.params["mass_scale"] < 0.9
    assert not missed(fit, leg.params)


def test_a_stand_that_slides_is_not_taken_for_less_armature(arm_file):
    class Sliding(Arm):
        def xml(self, actuator):
            base = '<worldbody><body><joint type="slide" axis="1 0 0" stiffness="30" damping="5"/>'
            text = super().xml(actuator).replace("<worldbody>", f'{base}<geom size="0.12"/>')
            return text.replace("</worldbody>", "</body></worldbody>")

    fit = calibrate(arm_file, Sliding().log(4), **GAINS, exact=[*MOTORS, *STAND[:2]])
    assert fit.params["armature_scale:shoulder"] < 0.6
    assert not missed(fit, Arm().params)


@pytest.mark.slow
def test_a_fit_that_explains_little_determines_nothing(fit_of):
    fit = fit_of(Leg(sway_hz=6, rocking_deg=3), exact=MOTORS)
    assert fit.problem is None
    assert not fit.table.determined.any()
    assert "explains little" in str(fit)


@pytest.mark.slow
@first_or_study("seed", range(10))
def test_a_wrong_model_never_fools_a_fit(fit_of, seed):
    leg = drawn(seed, KINDS[seed % len(KINDS)])
    fit = fit_of(leg, seed, seconds=10)
    assert fit.problem or not missed(fit, leg.params)


@pytest.mark.slow
@first_or_study("seed", range(2))
def test_a_right_model_is_trusted(fit_of, seed):
    leg = drawn(seed)
    fit = fit_of(leg, seed, seconds=10)
    assert fit.table.determined.all()
    assert not missed(fit, leg.params)
