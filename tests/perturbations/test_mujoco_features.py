"""What other people's MuJoCo models have, and Gymnasium's own do not."""

import mujoco
import numpy as np
import pytest

from robust_gym import Param, Perturb, get_params, set_params, set_params_now, usual_ranges
from tests.perturbations.models import Model, arm, motion, table
from tests.perturbations.test_mujoco import contacts, newest_mujoco


def hinge(actuator, joint="", body="", extra=""):
    return f"""<mujoco><worldbody><body {body}><joint name="j" axis="0 1 0" {joint}/>
<geom size=".05" pos=".3 0 0" mass="1"/></body></worldbody>
<actuator>{actuator}</actuator>{extra}</mujoco>"""


def with_option(xml, option):
    return xml.replace("<worldbody>", f"{option}<worldbody>", 1)


DC = '<dcmotor joint="j" motorconst=".1" resistance="1" {}/>'
PID = '<pid joint="j" kp="50" kv="1" input="pos vel ff" {}/>'


@newest_mujoco
@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (hinge(DC.format('input="pos" controller="50 0 1" saturation="2"')), "dcmotor"),
        (hinge(DC.format('input="ff" nsample="8" delay=".01"')), "dcmotor"),
        (hinge(DC.format('inductance=".01"')), "dcmotor"),
        (hinge(DC.format('cogging=".1 6 0"')), "dcmotor"),
        (hinge(PID.format('forcerange="-5 5"')), "feedforward"),
        (hinge(PID.format('nsample="8" delay=".01"')), "feedforward"),
        (hinge('<motor joint="j"/>', 'actuatorgravcomp="true"', 'gravcomp="1"'), "gravcomp"),
    ],
)
def test_a_force_that_cannot_be_scaled_is_refused_and_has_no_usual_range(xml, cause):
    env = Perturb(Model(xml), mass_scale=2)
    assert "force_scale" not in usual_ranges(env)
    for name in "force_scale", "force_scale:j":
        with pytest.raises(ValueError, match=f"cannot scale the force of j.*{cause}"):
            set_params(env, {name: 0.5})


@newest_mujoco
@pytest.mark.parametrize("command", [0.01, 1])
@pytest.mark.parametrize(
    ("joint", "actuator"),
    [
        ("", DC.format('saturation=".05" nsample="8" delay=".01"')),
        ("", '<pid joint="j" kp="50" kv="1" forcerange="-5 5" nsample="8" delay=".01"/>'),
        ('type="ball"', '<orientation joint="j" kp="50" kv="1"/>'),
    ],
)
def test_half_the_force_whether_or_not_it_saturates(joint, actuator, command):
    def torque(scale):
        env = Perturb(Model(hinge(actuator, f'{joint} armature="1e9"')), force_scale=scale)
        env.reset()
        env.step(np.full(env.action_space.shape, command))
        return env.unwrapped.data.qfrc_actuator

    assert torque(1).all()
    assert torque(0.5) == pytest.approx(torque(1) / 2, rel=1e-4)


def test_a_weaker_motor_reads_the_same_length_and_speed_and_half_the_force():
    kinds = "actuatorpos", "actuatorvel", "actuatorfrc"
    sensors = "".join(f'<{kind} actuator="m"/>' for kind in kinds)
    xml = hinge('<motor name="m" joint="j" gear="25"/>', extra=f"<sensor>{sensors}</sensor>")
    env = Perturb(Model(xml), force_scale=0.5)
    env.reset()
    model, data = env.unwrapped.model, env.unwrapped.data
    data.qpos[:], data.qvel[:], data.ctrl[:] = 0.2, 1, 1
    mujoco.mj_forward(model, data)
    assert data.sensordata == pytest.approx([5, 25, 0.5])


@newest_mujoco
@pytest.mark.parametrize("rule", ["max", "min", "geometric"])
@pytest.mark.parametrize("left", ['friction=".4"', 'friction=".4" priority="1"'])
@pytest.mark.parametrize("geom", ["left", "floor"])
@pytest.mark.parametrize("factor", [0.3, 3])
def test_a_geoms_friction_under_each_rule_for_mixing(rule, left, geom, factor):
    xml = with_option(table(left=left), f'<option fricmix="{rule}"/>')
    nominal = contacts(Model(xml))
    shifted = contacts(Perturb(Model(xml), **{f"friction_scale:{geom}": factor}))
    assert len(nominal) == 2
    for pair, (friction, *rest) in nominal.items():
        assert shifted[pair] == pytest.approx((friction * (factor if geom in pair else 1), *rest))


def test_the_override_flags_friction_scales_as_a_whole_only():
    option = '<option o_friction=".6 .6 .005 .0001 .0001"><flag override="enable"/></option>'
    env = Perturb(Model(with_option(table(), option)), friction_scale=0.5)
    assert [found[0] for found in contacts(env).values()] == pytest.approx([0.3, 0.3])
    with pytest.raises(ValueError, match="override flag"):
        set_params(env, {"friction_scale:left": 0.5})


@pytest.mark.parametrize(
    ("xml", "absent"),
    [
        (with_option(table(), '<option><flag contact="disable"/></option>'), "friction_scale"),
        (table(default='friction="0 0 0"'), "friction_scale"),
        (table(), "damping_scale"),
        (with_option(table(), '<option><flag actuation="disable"/></option>'), "force_scale"),
        (with_option(table(), '<option actuatorgroupdisable="0"/>'), "force_scale"),
        (with_option(table(), '<option><flag gravity="disable"/></option>'), "gravity_scale"),
        (hinge('<motor joint="j"/>', body='gravcomp="1"'), "gravity_scale"),
        pytest.param(
            with_option(arm("motor"), '<option><flag damper="disable"/></option>'),
            "damping_scale",
            marks=newest_mujoco,
        ),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_a_parameter_with_nothing_to_act_on_is_not_offered(xml, absent):
    offered = get_params(Perturb(Model(xml)))
    assert "mass_scale" in offered
    assert absent not in offered


WELDED = """<mujoco><worldbody>
<body name="target" mocap="true" pos="0 0 1"><geom size=".02" contype="0" conaffinity="0"/></body>
<body name="hand" pos=".5 0 1"><freejoint/><geom size=".05"/></body></worldbody>
<equality><weld body1="target" body2="hand"/></equality></mujoco>"""


def test_a_mocap_bodys_mass_is_idle():
    assert list(usual_ranges(Perturb(Model(WELDED)), "mass_scale:*")) == ["mass_scale:hand"]


@pytest.mark.parametrize(
    "options", [{"mass_scale": 2}, {"params": {"idle": Param(lambda env, value: None, 1.0)}}]
)
def test_a_welds_hand_set_pose_survives(options):
    robot = Model(WELDED)
    robot.model.eq_data[0, :7] = 0, 0, 0, 0, 0, 0, 1  # as Gymnasium-Robotics does
    assert motion(Perturb(robot, **options))[-1, :3] == pytest.approx([0, 0, 1], abs=1e-3)


@newest_mujoco
@pytest.mark.parametrize("timed", [False, True])
def test_a_shift_wakes_a_box_that_sleeps_on_a_slope(timed):
    def slide(sleep):
        xml = f"""<mujoco><option gravity="3 0 -9.81" cone="elliptic" impratio="10"
noslip_iterations="3"><flag sleep="{sleep}"/></option><worldbody><geom type="plane" size="9 9 1"/>
<body pos="0 0 .1"><freejoint/><geom type="box" size=".1 .1 .1"/></body></worldbody></mujoco>"""
        env = Perturb(Model(xml), **({"friction_scale": 0.05, "onset": 100} if timed else {}))
        motion(env, 100)
        assert (env.unwrapped.data.tree_asleep[0] >= 0) == (sleep == "enable")
        if not timed:
            set_params_now(env, friction_scale=0.05)
        return [env.step([])[0][0] for _ in range(50)][-1]

    assert slide("enable") == pytest.approx(slide("disable"), rel=0.01)
