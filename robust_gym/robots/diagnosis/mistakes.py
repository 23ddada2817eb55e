"""The usual wiring mistakes, each as the change of a description that would undo it."""

import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from robust_gym.robots.diagnosis.orders import all_orders, usual_orders
from robust_gym.robots.io.description import Action, Description, Numbers
from robust_gym.robots.model.compiled import CompiledRobot

# legged_gym's scales come first, and then those of other frameworks.
SCALES: dict[str, tuple[Numbers, ...]] = {
    "base_lin_vel": (2.0,),
    "base_ang_vel": (0.25, 0.2),
    "joint_vel": (0.05, 0.1),
    "command": ((2.0, 2.0, 0.25),),
}
ACTION_SCALES = (0.25, 0.5, 1.0)
CONTROL_PERIODS_S = (0.01, 0.02, 0.04)
GAINS = "kp", "kd", "torque_limit", "speed_limit", "stall_torque", "armature"
POSES = "default", "offset", "scale", "clip", "target_clip"


class Candidate(NamedTuple):
    """`cause` is a sentence on what is wrong, if the robot walks with `description`."""

    cause: str
    description: Description


def candidates(compiled: CompiledRobot) -> list[Candidate]:
    """No two are the same, and each keeps the sizes of the policy's input and output."""
    given = compiled.description
    found = [
        *_joint_orders(compiled),
        *_value_orders(compiled),
        *_term_orders(given),
        *_scales(given),
        *_command_signs(given),
        *_action_scales(given),
        *_histories(given),
        *_periods(given, float(compiled.model.opt.timestep)),
        *_starts(given),
    ]
    distinct: list[Candidate] = []
    seen = [given, given.model_copy(update={"joints": compiled.joints})]
    for candidate in found:
        if candidate.description not in seen:
            seen.append(candidate.description)
            distinct.append(candidate)
    return distinct


def edits(before: Description, after: Description) -> list[str]:
    """The lines of TOML that differ. A scale that is gone is shown as 1."""
    old, new = _flat(before.model_dump(mode="json")), _flat(after.model_dump(mode="json"))
    changed = (key for key in new | old if old.get(key) != new.get(key))
    return [f"{key} = {json.dumps(new.get(key, 1.0), ensure_ascii=False)}" for key in changed]


def _flat(table: Mapping[str, object], prefix: str = "") -> dict[str, object]:
    flat: dict[str, object] = {}
    for key, value in table.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat


def _with_action(given: Description, **changes: object) -> Description:
    return given.model_copy(update={"action": given.action.model_copy(update=changes)})


def _with_observation(given: Description, **changes: object) -> Description:
    return given.model_copy(update={"observation": given.observation.model_copy(update=changes)})


def _moved(
    action: Action, keys: Sequence[str], old: Sequence[str], new: Sequence[str]
) -> dict[str, object]:
    """Those of `keys` that have a value for each joint, taken from the `old` order to the `new`."""
    moved: dict[str, object] = {}
    for key, values in action:
        dimensions = 2 if key in ("clip", "target_clip") else 1
        if key in keys and np.ndim(values) == dimensions and len(values) == len(old):
            moved[key] = tuple(values[old.index(joint)] for joint in new)
    return moved


def _joint_orders(compiled: CompiledRobot) -> Iterator[Candidate]:
    """Where the names were listed wrongly, the numbers beside them may or may not have been too."""
    given = compiled.description
    for name, arrange in all_orders(compiled):
        joints = arrange(compiled.joints)
        read = {term: arrange(names) for term, names in given.observation.joints.items()}
        driven = given.action.joints and arrange(given.action.joints)
        renamed = _with_observation(given, joints=read).model_copy(update={"joints": joints})
        for keys in (*GAINS, *POSES), GAINS, ():
            moved = _moved(given.action, keys, compiled.joints, joints)
            changed = _with_action(renamed, joints=driven, **moved)
            yield Candidate(f"The policy has its joints in {name}.", changed)


def _value_orders(compiled: CompiledRobot) -> Iterator[Candidate]:
    given = compiled.description
    groups = {
        "The gains are": GAINS,
        "The gains kp and kd are": GAINS[:2],
        "The default pose is": POSES[:2],
        "The gains and the default pose are": (*GAINS, *POSES),
    }
    for (name, arrange), (what, keys) in itertools.product(usual_orders(compiled), groups.items()):
        other = arrange(compiled.joints)
        yield Candidate(
            f"{what} listed in {name}, and not in the policy's.",
            _with_action(given, **_moved(given.action, keys, other, compiled.joints)),
        )
        yield Candidate(
            f"{what} rearranged from {name}, though already in the policy's.",
            _with_action(given, **_moved(given.action, keys, compiled.joints, other)),
        )


def _term_orders(given: Description) -> Iterator[Candidate]:
    terms = given.observation.terms
    for first, second in itertools.combinations(range(len(terms)), 2):
        swapped = list(terms)
        swapped[first], swapped[second] = terms[second], terms[first]
        cause = f"The terms {terms[first]} and {terms[second]} are swapped."
        yield Candidate(cause, _with_observation(given, terms=tuple(swapped)))
    if terms.count("command") == 1:
        others = [term for term in terms if term != "command"]
        for place in range(len(terms)):
            where = f"after {others[place - 1]}" if place else "first"
            moved = (*others[:place], "command", *others[place:])
            yield Candidate(f"The command comes {where}.", _with_observation(given, terms=moved))


def _scales(given: Description) -> Iterator[Candidate]:
    scales = given.observation.scale
    usual = {term: SCALES[term] for term in given.observation.terms if term in SCALES}
    for term in given.observation.terms:
        now = np.array(scales.get(term, 1.0))
        if (now != 1).any():
            rest = {other: scale for other, scale in scales.items() if other != term}
            yield Candidate(
                f"The term {term} takes no scale.", _with_observation(given, scale=rest)
            )
        for scale in usual.get(term, ()):
            if (now != scale).any():
                changed = _with_observation(given, scale={**scales, term: scale})
                yield Candidate(f"The term {term} needs a scale of {json.dumps(scale)}.", changed)
    if any(np.any(np.array(scale) != 1) for scale in scales.values()):
        yield Candidate("No term takes a scale.", _with_observation(given, scale={}))
    frameworks: dict[str, Mapping[str, object]] = {
        "legged_gym": {term: options[0] for term, options in usual.items()},
        "unitree_rl_lab": {"base_ang_vel": 0.2, "joint_vel": 0.05},
    }
    for name, theirs in frameworks.items():
        missing = {term: theirs[term] for term in usual if term in theirs and term not in scales}
        changed = _with_observation(given, scale={**scales, **missing})
        yield Candidate(f"The terms need {name}'s scales.", changed)


def _command_signs(given: Description) -> Iterator[Candidate]:
    scales = given.observation.scale
    if "command" not in given.observation.terms or given.task.kind != "velocity":
        return
    for axis, name in enumerate(("ahead", "sideways", "turning")):
        scale = np.broadcast_to(scales.get("command", 1.0), 3).astype(float)
        scale[axis] *= -1
        changed = _with_observation(given, scale={**scales, "command": tuple(scale.tolist())})
        yield Candidate(
            f"The policy takes the other sign for its command of {name} speed.", changed
        )


def _action_scales(given: Description) -> Iterator[Candidate]:
    now = np.ravel(given.action.scale)
    if (now == now[0]).all():
        for scale in ACTION_SCALES:
            if scale != now[0]:
                cause = f"The action scale is {scale:g}, and not {now[0]:g}."
                yield Candidate(cause, _with_action(given, scale=scale))
        return
    for factor in 0.25, 0.5, 2, 4:
        changed = _with_action(given, scale=tuple((factor * now).tolist()))
        yield Candidate(f"The action scales are {factor:g} times those given.", changed)


def _histories(given: Description) -> Iterator[Candidate]:
    history = given.observation.history
    if (history if isinstance(history, int) else max(history.values(), default=1)) == 1:
        return
    for layout, newest_first in itertools.product(("term", "step"), (False, True)):
        first = "newest" if newest_first else "oldest"
        yield Candidate(
            f"The history is grouped by {layout}, with the {first} reading first.",
            _with_observation(given, layout=layout, newest_first=newest_first),
        )


def _periods(given: Description, sim_dt: float) -> Iterator[Candidate]:
    """The physics gets a shorter step where its own does not divide the period."""
    for period in CONTROL_PERIODS_S:
        substeps = round(period / sim_dt, 6)
        changes = {"control_dt": period}
        if not substeps.is_integer():
            changes["sim_dt"] = round(period / math.ceil(substeps), 12)
        cause = f"The control period is {period:g} s, and not {given.control_dt:g} s."
        yield Candidate(cause, given.model_copy(update=changes))


def _starts(given: Description) -> Iterator[Candidate]:
    if given.task.motion:
        task = given.task.model_copy(update={"start_from": "clip"})
        cause = "The policy cannot take up its clip from the default pose."
        yield Candidate(cause, given.model_copy(update={"task": task}))
