import html
import re
from types import SimpleNamespace

import pytest

from robust_gym import DomainRandomization, audit, read_audit, robots
from robust_gym.analysis.retraining import RangesToRetrain
from robust_gym.evaluation.simulator import Options
from robust_gym.parameters.spans import read_ranges
from robust_gym.robots.io.retraining import NONE, retraining
from tests.analysis.cases import formula, idle
from tests.page.reading import text_of

HEADING = "Ranges to retrain with"


@pytest.fixture(scope="module")
def simulator():
    return robots.load("quadruped").simulator(Options())


def settings_of(simulator, ranges):
    found = RangesToRetrain.of(simulator, read_ranges(simulator, ranges)).to_dict()["ranges"]
    return {row["parameter"]: list(row["settings"].values()) for row in found}


def test_a_failed_audit_gives_a_call_that_runs_with_the_tightest_range_first(tmp_path):
    make, ranges = formula(lambda x, _: -abs(x[1]), 2, labels=["calm", "<b>it's</b>"])
    audit(idle, make, ranges, -0.3, 300, page := tmp_path / "a.html", progress=False)
    (found,) = read_audit(tmp_path / "a.json")["policies"].values()
    assert [row["parameter"] for row in found["retrain"]["ranges"]] == ["<b>it's</b>", "calm"]
    (code,) = re.findall(r'<pre class="call">([^<]*)</pre>', page.read_text().replace("<wbr>", ""))
    assert html.unescape(code) == found["retrain"]["code"]
    exec(f"import robust_gym\n{html.unescape(code)}", names := {"env": make()})
    assert isinstance(names["env"], DomainRandomization)
    assert names["env"].ranges == ranges


def test_an_audit_that_did_not_fail_has_none(tmp_path):
    make, ranges = formula(lambda x, _: -abs(x[0]), 1)
    audit(idle, make, ranges, -2, 100, tmp_path / "a.html", progress=False)
    (found,) = read_audit(tmp_path / "a.json")["policies"].values()
    assert found["retrain"] is None
    assert HEADING not in text_of(tmp_path / "a.html")


@pytest.mark.parametrize(
    ("name", "ends", "isaac_lab", "mjlab", "legged_gym"),
    [
        ("payload_kg", (0, 5), 'params=(0, 5), operation="add"', "ranges=(0, 5)", "range=[0, 5]"),
        ("mass_scale", (0.5, 2), '(0.5, 2), operation="scale"', "(-0.3466, 0.3466)", NONE),
        ("com_y_m", (-0.1, 0.2), '{"y": (-0.1, 0.2)}', "{1: (-0.1, 0.2)}", NONE),
        ("kd_scale", (0.5, 1), "damping_distribution_params=(0.5, 1)", "kd_range=(0.5, 1)", NONE),
        ("slope_deg", (-45, 5), "slope_range=(0, 1)", "slope_range=(0, 1)", NONE),
        ("push_mps", (0, 2), '"y": (-2, 2)', '"x": (-2, 2)', "max_push_vel_xy=2,"),
        ("encoder_offset_rad", (0, 0.1), NONE, "bias_range=(-0.1, 0.1)", NONE),
        ("imu_roll_deg", (-3, 3), NONE, NONE, NONE),
        ("command_yaw", (-1, 1), "ang_vel_z=(-1, 1)", "ang_vel_z=(-1, 1)", "ang_vel_yaw=[-1, 1]"),
    ],
)
def test_a_range_in_each_trainers_names_and_units(
    name, ends, isaac_lab, mjlab, legged_gym, simulator
):
    found = settings_of(simulator, {name: ends})[name]
    for expected, setting in zip((isaac_lab, mjlab, legged_gym), found, strict=True):
        assert expected in setting


def test_a_delay_is_rounded_outward_to_physics_steps(simulator):
    step_ms = 1000 * robots.load("quadruped").compiled.model.opt.timestep
    isaac_lab, mjlab, _ = settings_of(simulator, {"latency_ms": (1.9 * step_ms, 3.1 * step_ms)})[
        "latency_ms"
    ]
    assert f"min_delay=1, max_delay=4, in physics steps of {step_ms:g} ms" in isaac_lab
    assert "delay_min_lag=1, delay_max_lag=4" in mjlab


def test_mjlab_draws_a_delay_once_at_the_start_of_an_episode():
    span = SimpleNamespace(name="latency_ms", low=0, high=20)
    (setting,) = retraining([span], sim_dt=0.005).settings["mjlab"]
    assert "delay_update_period=4000, delay_per_env_phase=False" in setting


def test_no_setting_erases_another(simulator):
    ranges = {"mass_scale": (0.9, 1.2), "com_x_m": (0, 0.1), "com_z_m": (-0.2, 0)}
    found = settings_of(simulator, ranges)
    assert "listed before dr.body_com_offset" in found["mass_scale"][1]
    assert found["com_x_m"] == found["com_z_m"]
    assert 'com_range={"x": (0, 0.1), "z": (-0.2, 0)}' in found["com_x_m"][0]
    found = settings_of(simulator, ranges | {"payload_kg": (0, 5)})
    for trainer in 0, 1:
        assert "never on the base" in found["mass_scale"][trainer]
        assert "(0 -0.1 * m, 5 +0.2 * m)" in found["payload_kg"][trainer]


def test_mjlab_gets_both_gains_in_one_call(simulator):
    alone = settings_of(simulator, {"kd_scale": (0.5, 1)})
    assert "kp_range=(1, 1), kd_range=(0.5, 1)" in alone["kd_scale"][1]
    both = settings_of(simulator, {"kd_scale": (0.5, 1), "kp_scale": (0.8, 2)})
    assert both["kd_scale"][1] == both["kp_scale"][1]
    assert "kp_range=(0.8, 2), kd_range=(0.5, 1)" in both["kp_scale"][1]


def test_isaac_labs_joint_friction_adds_no_viscous_friction(simulator):
    isaac_lab = settings_of(simulator, {"joint_friction_nm": (0.5, 2)})["joint_friction_nm"][0]
    assert "friction=2, dynamic_friction=2" in isaac_lab
    assert 'params=(0.25, 1), operation="scale"' in isaac_lab


def test_legged_gym_is_told_to_draw_the_turning_rate(simulator):
    found = settings_of(simulator, {"command_yaw": (-1, 1), "command_x": (0, 1)})
    assert "heading_command=False" in found["command_yaw"][2]
    assert "heading" not in found["command_x"][2]


def test_a_speed_limit_is_trained_at_its_slowest():
    span = SimpleNamespace(name="speed_limit_scale", low=0.7, high=1)
    for (setting,) in retraining([span], sim_dt=0.005).settings.values():
        assert "velocity" in setting
        assert "at 0.7 times its own" in setting


def test_a_part_is_named(simulator):
    name, (isaac_lab, mjlab, _) = settings_of(simulator, {"torque_scale:*": (0.5, 1)}).popitem()
    assert isaac_lab == NONE
    assert mjlab.endswith(f", on {name.partition(':')[2]}")


def test_only_the_imus_mounting_has_no_setting_anywhere(simulator):
    names = [name for name in simulator.knobs if name != "speed_limit_scale"]  # it has no limit
    found = settings_of(simulator, dict.fromkeys(names, (0.01, 0.02)) | {"tread_m": (0.2, 0.4)})
    lacking = [name for name, settings in found.items() if set(settings) == {NONE}]
    assert lacking == ["imu_pitch_deg", "imu_roll_deg"]
