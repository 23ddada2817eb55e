"""Reasons not to fit a log at all, or not to trust the fit."""

import math
from collections.abc import Sequence

import numpy as np

from robust_gym.calibration.fit.stories import Stories
from robust_gym.calibration.fit.unknowns import KP, MASS, STRENGTH, joint_loads
from robust_gym.calibration.fixed_base import FixedBaseModel
from robust_gym.calibration.logs.stretches import Log
from robust_gym.calibration.logs.windows import Windows, rms_by_joint

NOTHING_MOVES = (
    "Nothing moves in the log, so it determines nothing. Record the machine while it follows "
    "targets, such as those of `robust-gym calibrate --excite`."
)
FAR = 0.5  # of what there is to explain: a joint's motion, or its distance from its targets
FAR_IN_ALL = 0.25  # the same, over all the joints that follow targets
BELIEVABLE_MASS = (0.7, 1.4)  # of mass_scale
BELIEVABLE_TILT_DEG = 30  # past it, a wrong zero or sign of a joint is as likely
_LITTLE_BETTER = 0.9  # the error after the fit, as a share of that before
_SLIGHT, _MUCH = 0.02, 0.08  # an error, as a share of what there is to explain
_MATTERS = 0.02  # of a logged joint's inertia, or of the largest torque from gravity


def check_gains(machine: FixedBaseModel, logs: Sequence[Log]) -> None:
    lacks_gains = np.any([log.has_target for log in logs], axis=0) & (machine.servos.kp == 0)
    if lacks_gains.any():
        raise ValueError(
            f"Give kp and kd: the log has targets for {machine.joints[lacks_gains.argmax()]!r}, "
            "and the model has no position servo there"
        )


def check_missing(machine: FixedBaseModel, windows: Windows) -> None:
    """A joint that the log lacks can be held still, unless its angle matters to the others."""
    is_logged = windows.is_logged[0]
    if (windows.is_logged != is_logged).any():
        uneven = np.array(machine.joints)[(windows.is_logged != is_logged).any(axis=0)]
        raise ValueError(
            f"Only some of the logs have {', '.join(uneven)}. All need the same joints."
        )
    pose, missing = windows.start.mean(axis=0), np.flatnonzero(~is_logged)
    inertia, weight = joint_loads(machine, pose, is_logged)
    needed = []
    for joint in missing:
        for angle in np.clip(pose[joint] + np.array([-1, 1]), *machine.limits[joint]):
            moved = np.where(np.arange(len(pose)) == joint, angle, pose)
            new_inertia, new_weight = joint_loads(machine, moved, is_logged)
            is_heavy = abs(new_weight - weight).max() > _MATTERS * abs(weight).max() + 1e-9
            if is_heavy or (abs(new_inertia - inertia) > _MATTERS * inertia).any():
                needed.append(machine.joints[joint])
                break
    if needed:
        raise ValueError(
            f"The log lacks {', '.join(machine.joints[joint] for joint in missing)}. The joints "
            f"that it has depend on the angle of {', '.join(needed)}. Add JOINT.position and "
            "JOINT.target or JOINT.torque for those, or give their names with `columns`."
        )


def far_miss(machine: FixedBaseModel, windows: Windows, errors: np.ndarray) -> str | None:
    """`errors` are the best fit's. Each joint that is meant to move must be mostly explained."""
    misses, at_stake = rms_by_joint(errors), rms_by_joint(windows.at_stake)
    # A joint that barely moves has only its sensor's noise to explain.
    at_stake = np.maximum(at_stake, at_stake[windows.is_logged[0]].mean() / 2)
    is_stuck = windows.is_commanded & ~windows.moves & ~windows.by_torque.any(axis=0)
    is_far = (misses > FAR * at_stake) & (windows.moves | is_stuck)
    by_target = windows.moves & ~windows.by_torque.any(axis=0)
    if np.linalg.norm(misses[by_target]) > FAR_IN_ALL * np.linalg.norm(at_stake[by_target]):
        is_far |= by_target & (misses > FAR_IN_ALL * at_stake)
    if not is_far.any():
        return None
    return (
        f"Do not trust this fit: even the best values miss the log by far, by up to "
        f"{1000 * misses[is_far].max():.0f} mrad at "
        f"{', '.join(np.array(machine.joints)[is_far])}. Check that the base was held still, that "
        "nothing touched the machine and its motors were on, and that the gains, the joints' "
        "zeros and the model are this machine's."
    )


def against_what_was_stated(stories: Stories, windows: Windows) -> str | None:
    """The log is explained, but only by a machine far from the one that the user described."""
    return _steep_tilt(stories) or _other_motors(stories, windows) or _odd_scale(stories, windows)


def _steep_tilt(stories: Stories) -> str | None:
    if stories.tilt_deg <= BELIEVABLE_TILT_DEG:
        return None
    return (
        f"Do not trust this fit: it needs the base to be tilted by about {stories.tilt_deg:.0f} "
        "degrees from the model's. If it was, level it, or turn the model's base to match. If it "
        "was level, check the joints' zeros and signs."
    )


def _odd_scale(stories: Stories, windows: Windows) -> str | None:
    """Gains that are too high by some factor make the links seem heavier by the same factor."""
    doubted = stories.doubted.findings
    motors = [doubted[family] for family in (STRENGTH, KP) if family in doubted]
    if not motors:
        return None  # they are exact, so the links may be whatever the log says
    strength = math.prod(each.value for each in motors)
    is_clear = any(each.is_refuted for each in motors)
    mass = stories.stated.findings.get(MASS)
    if mass and mass.is_refuted and not _is_believable(mass.value):
        heavier = mass.value
    elif is_clear and not _is_believable(1 / strength):
        heavier = 1 / strength
    else:
        return None
    cause = f"the real kp and kd are about {1 / heavier:.2g} times those given"
    if windows.by_torque.all():
        cause = f"the real torques are about {1 / heavier:.2g} times those logged, as with a gear"
    return (
        f"Do not trust this fit: with the motors as stated, it needs links {heavier:.3g} times as "
        f"heavy as the model's. The likely cause is that {cause}. If it is the model's masses "
        "that are wrong, correct them, or name kp and motor_strength as exact."
    )


def _is_believable(mass_scale: float) -> bool:
    return BELIEVABLE_MASS[0] <= mass_scale <= BELIEVABLE_MASS[1]


def _other_motors(stories: Stories, windows: Windows) -> str | None:
    """An audit would take the motors as stated, and so simulate another machine."""
    stated = np.linalg.norm(stories.stated.solution.errors)
    doubted = np.linalg.norm(stories.doubted.solution.errors)
    shifts = stories.motor_shifts()
    if not shifts or stated - doubted < _SLIGHT * np.linalg.norm(windows.at_stake):
        return None
    return (
        "Do not trust this fit: no masses, friction or damping explain the log with the motors as "
        f"stated. Its error is {stated / doubted:.2g} times smaller with {shifts}. "
        "Check the gains that the drivers really use, and each motor's torque. To fit the gains "
        "too, name kp_scale and kd_scale in `fit`."
    )


def explains_little(windows: Windows, before: np.ndarray, after: np.ndarray) -> bool:
    """The fit made the error worse, or else took little away from one that was large.

    `before` and `after` are the errors on `windows`, which the fit never saw.
    """
    at_stake, was, left = (np.linalg.norm(each) for each in (windows.at_stake, before, after))
    is_worse = left > was + _SLIGHT * at_stake
    return bool(is_worse or left > max(_MUCH * at_stake, _LITTLE_BETTER * was))
