"""What a fit finds, on machines whose truth is known."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import robust_gym
from robust_gym import calibrate
from robust_gym.calibration.fit.replay import Replayer
from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.stretches import read_logs
from robust_gym.calibration.logs.windows import MOST, cut
from robust_gym.robots.sim.physics import BatchPhysics
from tests.calibration.arm import EXACT, GAINS, MEASURED, SLOW, WORN, Arm, drawn
from tests.calibration.hanging import KNEE_FRICTION, hanging_log
from tests.helpers import FIXTURES, few_or_study
from tests.robots.files import write

LATE = replace(WORN, latency_ms=20)
FRICTION = ["joint_friction_nm:shoulder", "joint_friction_nm:elbow"]


def rows(fit):
    return fit.table.set_index("parameter")


def assert_holds_the_truth(fit, truth):
    for name, row in rows(fit).query("determined").iterrows():
        assert row.low <= truth[name] <= row.high, name


@pytest.fixture(scope="module")
def fit(arm_file):
    return calibrate(arm_file, LATE.log(noise=3e-4), **GAINS)


def test_it_finds_every_parameter_of_the_default_fit(fit):
    assert fit.params == pytest.approx(LATE.params, rel=0.1)
    assert fit.table.determined.all()
    assert_holds_the_truth(fit, LATE.params)
    assert fit.error_after < 0.001 < 0.02 < fit.error_before


def test_fast_targets_give_the_latency_within_3_ms(fit):
    latency = rows(fit).loc["latency_ms"]
    assert 17 < latency.low < 20 < latency.high < 23


@pytest.mark.slow
def test_slow_targets_cannot_tell_latency_from_damping(arm_file):
    fit = calibrate(arm_file, LATE.log(12, SLOW, noise=3e-4), **GAINS)
    assert rows(fit).loc["latency_ms"].tolist() == [0, 0, 0, 30, False]
    (confusion,) = [one for one in fit.confusions if "latency_ms" in one.parameters]
    assert any(name.startswith("joint_damping") for name in confusion.rivals)
    assert "fast targets" in confusion.sentence
    assert_holds_the_truth(fit, LATE.params)
    assert fit.error_after < fit.error_before / 4  # the damping carries the lag


def test_mass_cannot_be_told_from_the_gains(arm_file):
    names = [*WORN.params, "kp_scale", "kd_scale"]
    fit = calibrate(arm_file, WORN.log(noise=3e-4), **GAINS, fit=names)
    assert not rows(fit).determined[["mass_scale", "kp_scale"]].any()
    assert "kp_scale" in next(c for c in fit.confusions if "mass_scale" in c.parameters).rivals
    assert_holds_the_truth(fit, WORN.params)


def test_a_log_of_torques_needs_no_gains(arm_file):
    fit = calibrate(arm_file, LATE.log(by_torque=True))
    assert fit.params == pytest.approx(LATE.params, rel=0.1)
    assert_holds_the_truth(fit, LATE.params)


def test_logs_of_targets_and_of_torques_go_together(arm_file):
    logs = [LATE.log(3, by_torque=True), LATE.log(3, seed=1)]
    fit = calibrate(arm_file, logs, **GAINS, fit=[*WORN.params, "kp_scale"])
    assert fit.params == pytest.approx(LATE.params | {"kp_scale": 1}, rel=0.1)
    assert np.all(np.diff([window.time[0] for window in fit.windows]) > 0)


def test_a_model_with_no_armature_gets_one(tmp_path):
    model = write(tmp_path / "bare.xml", Arm(armature=(0, 0)).xml())
    params = calibrate(model, WORN.log(), **MEASURED).params
    found = [params["armature_kgm2:shoulder"], params["armature_kgm2:elbow"]]
    assert found == pytest.approx(WORN.armature, rel=0.05)
    with pytest.raises(ValueError, match="armature_scale would change nothing"):
        calibrate(model, WORN.log(), **GAINS, fit=["armature_scale"])


def test_the_models_own_servos_and_delay_count_once(tmp_path):
    servo = '<position joint="{}" kp="20" kv="0.5" delay="0.01" nsample="4"/>'
    fit = calibrate(write(tmp_path / "a.xml", WORN.xml(servo)), LATE.log(3), fit=["latency_ms"])
    assert rows(fit).nominal["latency_ms"] == 10
    assert fit.params["latency_ms"] == pytest.approx(20, abs=0.5)


def test_a_passive_joint_needs_only_its_position(tmp_path):
    def limp(arm, actuator='<motor joint="{}"/>'):
        return Arm.xml(arm, actuator).replace(actuator.format("elbow"), "")

    class Limp(Arm):
        def xml(self, actuator):
            return limp(self, actuator).replace("</act", '<motor joint="elbow" gear="0"/></act')

    log = Limp(friction=(0.3, 0.05)).log().drop(columns="elbow.target")
    fit = calibrate(write(tmp_path / "a.xml", limp(Arm())), log, **MEASURED, fit=FRICTION)
    assert list(fit.params.values()) == pytest.approx([0.3, 0.05], rel=0.1)


def test_gains_may_differ_between_joints(arm_file):
    machine = FixedBaseModel(arm_file, kp=[20, 10], kd=0.5)
    assert machine.servos.kp.tolist() == [20, 10]
    assert machine.servos.kd.tolist() == [0.5, 0.5]


def test_a_pattern_is_one_shared_value(arm_file):
    log = Arm(friction=(0.5, 0.5)).log(3)
    fit = calibrate(arm_file, log, **GAINS, fit=["joint_friction_nm:*"])
    assert fit.params == pytest.approx({"joint_friction_nm:*": 0.5}, rel=0.02)


def test_an_untidy_log_gives_the_clean_logs_result(arm_file, tmp_path):
    clean = Arm(friction=(0.3, 0.6)).log()
    untidy = pd.concat([clean, clean[::7]]).sort_values("time").drop(range(200, 230))
    untidy = untidy.assign(stamp=untidy.pop("time") + 1.7e9, volts=24).iloc[:, ::-1]
    untidy.to_csv(tmp_path / "log.csv", sep=";", index=False)
    fit = calibrate(
        arm_file, tmp_path / "log.csv", **MEASURED, fit=FRICTION, columns={"time": "stamp"}
    )
    assert fit.params == pytest.approx(
        calibrate(arm_file, clean, **MEASURED, fit=FRICTION).params, 0.01
    )


@pytest.mark.parametrize("factor", [1, 57.3, -1])
def test_a_logged_velocity_never_misleads(arm_file, factor):
    log = Arm(friction=(0.3, 0.6)).log(3)
    log["elbow.velocity"] = factor * np.gradient(log["elbow.position"], log.time)
    fit = calibrate(arm_file, log, **MEASURED, fit=FRICTION)
    assert list(fit.params.values()) == pytest.approx([0.3, 0.6], rel=0.03)


def test_held_out_windows_do_not_touch_the_fit(arm_file):
    log = Arm(friction=(0.3, 0.6)).log()
    fit = calibrate(arm_file, log, **MEASURED, fit=FRICTION)
    assert [window.held_out for window in fit.windows[:4]] == [False, False, False, True]
    log.loc[log.time.between(*fit.windows[3].time[[8, -8]]), "elbow.position"] += 0.02
    dented = calibrate(arm_file, log, **MEASURED, fit=FRICTION)
    assert dented.params == pytest.approx(fit.params, rel=1e-3)
    assert dented.error_after > 3 * fit.error_after


def test_a_long_log_is_cut_to_the_windows_in_which_it_moves(arm_file):
    moving = Arm().log(60)
    idle = moving.iloc[[0] * 60_000].assign(time=np.arange(-60_000, 0) / 100)
    machine = FixedBaseModel(arm_file, **GAINS)
    windows = cut(machine, read_logs(pd.concat([idle, moving]), machine.joints))
    assert len(windows) == MOST
    assert 599 < windows.time.min() < 602
    assert windows.time.max() > 658
    assert np.std(Replayer(machine).errors(windows, {})) < 1e-3


def test_the_json_keeps_the_keys_of_version_1(fit):
    stored = json.loads((FIXTURES / "calibration-1" / "calibration.json").read_text())
    written = fit.to_dict()
    assert written["format_version"] == stored["format_version"]
    assert set(stored) <= set(written)
    assert set(stored["parameters"][0]) <= set(written["parameters"][0])


def test_the_result_prints_and_goes_to_json(fit):
    assert str(fit).startswith("On stretches that the fit never saw")
    assert list(fit.table) == ["parameter", "nominal", "value", "low", "high", "determined"]
    assert json.loads(json.dumps(fit.to_dict()))["error_after"] == fit.error_after
    assert {name: ends.nominal for name, ends in fit.ranges.items()} == fit.params


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"kp": None, "kd": None}, "Give kp and kd.*'shoulder'"),
        ({"kd": None}, "Give both kp and kd"),
        ({"kp": -1}, "kp must"),
        ({"kd": float("nan")}, "kd must"),
        ({"kp": [1, 2, 3]}, "kp has 3 numbers"),
        ({"fit": []}, "fit must list"),
        ({"fit": ["mass_scale"] * 2}, "twice"),
        ({"fit": ["payload_kg"]}, "payload_kg"),
        ({"fit": ["joint_damping:*knee"]}, "fits no joint"),
        ({"exact": ["gains"]}, "name in exact 'gains'.*motor_strength"),
        ({"exact": "kp", "fit": ["kp_scale"]}, "exact has 'kp', so fit cannot have 'kp_scale'"),
        ({"log": Arm().log(1.5)}, "too short"),
    ],
)
def test_a_bad_argument_is_named(arm_file, given, message):
    with pytest.raises(ValueError, match=message):
        calibrate(arm_file, **{"log": Arm().log(3), **GAINS, **given})


def test_a_model_must_be_a_file_or_a_robot(tmp_path):
    with pytest.raises(TypeError, match="model must be"):
        calibrate(3, Arm().log(3))
    with pytest.raises(FileNotFoundError):
        calibrate(tmp_path / "none.xml", Arm().log(3))


def test_latency_and_the_rest_mean_what_they_do_in_an_audit():
    """The robot's own physics makes the log, with its base too heavy to move and no gravity."""
    robot = robust_gym.robots.load("quadruped")
    compiled, rng = robot.compiled, np.random.default_rng(0)
    params = {"latency_ms": 20, "joint_friction_nm:*_calf_joint": 0.6, "kp_scale": 1.2}
    physics, lane = BatchPhysics(compiled, 1, 20), np.array([0])
    physics.reset(0, robot.parameters.world(params), robot.task.start, rng)
    physics.batch.expand("dof_armature")[0, :6] = 1e9
    physics.batch.qpos[0, 2], physics.batch.qvel[0] = 5, 0
    time = compiled.control_dt * np.arange(130)
    targets = compiled.servos.default + 0.2 * np.sin(time[:, None] * rng.uniform(3, 12, 12))
    positions = []
    for target in targets:
        positions.append(physics.motion(lane).angles[0])
        physics.step(lane, target[None])
    log = pd.DataFrame(np.column_stack([time, positions, targets]))
    log.columns = [
        "time",
        *(f"{j}.{kind}" for kind in ("position", "target") for j in compiled.joints),
    ]

    machine = FixedBaseModel(robot)
    windows, replayer = cut(machine, read_logs(log, machine.joints)), Replayer(machine)
    errors = {
        late: np.std(replayer.errors(windows, params | {"latency_ms": late}))
        for late in (18, 20, 22)
    }
    assert errors[20] < min(errors[18], errors[22]) / 1.5


def test_one_joint_of_a_robot_is_fitted_apart_and_goes_into_a_sweep():
    robot, worn = robust_gym.robots.load("quadruped"), "joint_friction_nm:FL_calf_joint"
    fit = calibrate(
        robot,
        hanging_log(2.2),
        fit=["joint_friction_nm:*_calf_joint", worn, "mass_scale"],
        exact=EXACT,
    )
    assert fit.params[worn] == pytest.approx(KNEE_FRICTION, rel=0.1)
    report = robust_gym.sweep(robot.policy, robot, worlds=[fit.params], episodes=1)
    assert fit.params[worn] in report.episodes[worn].tolist()


@pytest.mark.slow
@few_or_study("logs", 6, 100)
def test_the_ranges_hold_the_truth(arm_file, logs):
    """Only determined parameters count, since the truth is drawn from the usual ranges."""
    tables = []
    for seed in range(logs):
        arm = drawn(seed)
        table = calibrate(arm_file, arm.log(10, noise=0.001, seed=seed), **MEASURED).table
        tables.append(table.assign(truth=table.parameter.map(arm.params), log=seed))
    table = pd.concat(tables).eval("holds = low <= truth <= high").eval("width = high - low")
    known = table[table.determined]
    print(known.groupby("parameter").agg({"holds": ["size", "mean"], "width": "median"}))
    print(known.holds.mean(), known.groupby(known.log % 3).holds.mean().tolist())
    assert len(known) >= 0.9 * len(table)
    assert known.holds.mean() >= 0.9
    assert table[table.parameter.isin(FRICTION)].width.median() < (0.4 - 0.1) / 2
