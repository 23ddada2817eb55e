"""Targets to play on a machine."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robust_gym import excite, robots
from robust_gym.calibration.excitation import MotionBounds

# Two legs hang 0.2 m apart. The model has turned their collisions with each other off.
LEGS = """<mujoco><compiler angle="radian"/>
<default><geom type="capsule" size="0.02" contype="1" conaffinity="0"/></default>
<worldbody><geom type="plane" size="1 1 1" conaffinity="1"/><body name="trunk" pos="0 0 0.5">
<freejoint/><geom type="box" size="0.15 0.05 0.05"/>
<body name="left" pos="-0.1 0 0"><joint name="l" axis="0 1 0" range="{range}"/>
<geom fromto="0 0 0 0 0 -0.47"/></body>
<body name="right" pos="0.1 0 0"><joint name="r" axis="0 1 0"/>
<geom fromto="0 0 0 0 0 -0.47"/></body>
</body></worldbody></mujoco>"""
QUICK = {"seconds": 10, "rate": 50}


@pytest.fixture
def legs(tmp_path):
    def write(limits="-1 1", text=LEGS):
        (tmp_path / "legs.xml").write_text(text.format(range=limits))
        return tmp_path / "legs.xml"

    return write


ROOM = st.floats(0, 3) | st.just(np.inf)


@given(
    home=st.floats(-3, 3),
    below=ROOM,
    above=ROOM,
    amplitude=st.floats(0, 4),
    speed=st.floats(0.01, 50),
    seconds=st.integers(5, 60),
    rate=st.integers(20, 500),
    seed=st.integers(0, 100),
)
def test_targets_keep_their_bounds(home, below, above, amplitude, speed, seconds, rate, seed):
    limits, time = np.array([[home - below, home + above]]), np.arange(seconds * rate + 1) / rate
    targets = MotionBounds(np.array([home]), limits, np.array([amplitude]), speed, seed).targets(
        time
    )
    offsets = targets[:, 0] - home
    assert offsets.min() >= -min(below, amplitude) - 1e-12
    assert offsets.max() <= min(above, amplitude) + 1e-12
    assert np.abs(np.diff(offsets)).max() * rate <= speed + 1e-9
    assert np.abs(offsets[(time <= 0.5) | (time >= seconds - 0.5)]).max() <= 1e-12


def test_the_quadrupeds_joints_each_move_their_own_way_slowly_and_then_fast():
    robot = robots.load("quadruped")
    table = excite(robot, rate=100).set_index("time")
    assert list(table) == [f"{joint}.target" for joint in robot.compiled.joints]
    np.testing.assert_allclose(table.iloc[0], robot.compiled.servos.default)
    speeds = 100 * table.diff().abs()
    assert (speeds.loc[:9].max() < 0.8).all()
    assert speeds.loc[28:].max().between(2.9, 3).all()
    assert (table.max() - table.min()).between(0.55, 0.6 + 1e-9).all()
    assert np.abs(table.diff().corr() - np.eye(12)).max(axis=None) < 0.5


def test_a_limit_is_kept_clear_of_and_an_amplitude_can_be_one_joints(legs):
    table = excite(legs("-0.02 0.18"), [0.1, 0], **QUICK)
    assert table["l.target"].agg(["min", "max"]).tolist() == pytest.approx([-0.01, 0.1], abs=1e-4)
    assert not table["r.target"].any()


def test_a_collision_is_refused_with_an_amplitude_that_works(legs):
    with pytest.raises(ValueError, match=r"left would hit right, after .* amplitude of 0\.25\."):
        excite(legs(), 0.5, **QUICK)
    assert len(excite(legs(), 0.25, **QUICK)) == 501


def test_a_model_with_no_shapes_says_that_it_was_not_checked(legs):
    with pytest.warns(UserWarning, match="no collision shapes"):
        excite(legs(text=LEGS.replace('contype="1"', 'contype="0"')), **QUICK)


def test_a_pose_past_a_limit_is_refused_until_another_is_given(legs):
    with pytest.raises(ValueError, match=r"l is at 0, outside 0\.5 to 1"):
        excite(legs("0.5 1"), **QUICK)
    table = excite(legs("0.5 1"), 0.1, pose={"l": 0.75}, **QUICK)
    assert table["l.target"].iloc[[0, -1]].tolist() == [0.75, 0.75]


@pytest.mark.parametrize(
    "wrong",
    [{"amplitude": -1}, {"amplitude": [1, 2, 3]}, {"speed": 0}, {"seconds": 1}, {"rate": 1e6}],
)
def test_a_bad_argument_is_named(wrong, legs):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        excite(legs(), **wrong)
