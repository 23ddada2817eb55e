"""Holding a robot's wiring against what its policy's own metadata states."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from robust_gym.robots.io.description import Numbers, Observation
from robust_gym.robots.io.trainers import mjlab
from robust_gym.robots.io.trainers.mjlab import Metadata
from robust_gym.robots.io.trainers.source import plain_name
from robust_gym.robots.model.compiled import CompiledRobot

_JOINT_TERMS = "joint_pos", "joint_pos_rel", "joint_vel"
_NO_REAL_CLIP = 100.0  # trainers write this, or more, to mean none
_LISTED = 4  # differences in one message

# mjlab writes three decimals, and unitree_rl_lab three digits. Configs that are written by hand
# round gains to one decimal and the rest to two, as in 0.07 for 0.075.
_WRITTEN_ERROR, _WRITTEN_SHARE = 0.00051, 0.005
_GAIN_DECIMALS, _DECIMALS, _MOST_ROUNDED_SHARE = 1, 2, 0.07


def _difference(what: str, in_config: object, in_metadata: object) -> str:
    return f"{what} is {in_config} in the config, and {in_metadata} in the metadata"


def check_agreement(compiled: CompiledRobot, keys: Mapping[str, str]) -> None:
    """`keys` are the metadata of the robot's policy."""
    found = differences(compiled, keys)
    if found:
        listed = "; ".join(found[:_LISTED])
        more = f"; and {len(found) - _LISTED} more" if len(found) > _LISTED else ""
        raise ValueError(
            f"It disagrees with the metadata of {compiled.description.policy}: {listed}{more}. "
            "Correct the config. If you mean the difference, use a copy of the policy that has "
            "no metadata."
        )


def differences(compiled: CompiledRobot, keys: Mapping[str, str]) -> list[str]:
    """Only what the metadata states is compared. Metadata that is not mjlab's states nothing."""
    if keys.keys().isdisjoint(mjlab.MARKS):
        return []
    try:
        metadata = mjlab.parse(keys)
        of_joints = list(_in_joint_order(compiled, metadata)) or _in_action(compiled, metadata)
    except ValueError as error:
        raise ValueError(f"The policy's metadata cannot be used: {error}") from error
    return [*of_joints, *_in_observation(compiled.description.observation, metadata)]


def _agree(configured: float, stated: float, decimals: int = _DECIMALS) -> bool:
    """Are they the same, but for how each was rounded?"""
    if math.isclose(configured, stated, rel_tol=_WRITTEN_SHARE, abs_tol=_WRITTEN_ERROR):
        return True
    is_rounded = math.isfinite(stated) and configured == round(configured, decimals)
    allowed = min(10**-decimals / 2 + _WRITTEN_ERROR, _MOST_ROUNDED_SHARE * abs(stated))
    return is_rounded and abs(configured - stated) <= allowed


def _in_joint_order(compiled: CompiledRobot, metadata: Metadata) -> Iterator[str]:
    """The policy may drive or read only some of the stated joints, but in their order."""
    if not metadata.joint_names:
        return
    observation = compiled.description.observation
    orders = {"the action": [compiled.joints[place] for place in compiled.driven]}
    for term in _JOINT_TERMS:
        if term in observation.terms:
            orders[term] = list(observation.joints.get(term, compiled.joints))
    for what, joints in orders.items():
        own = set(map(plain_name, joints))
        stated = [name for name in metadata.joint_names if plain_name(name) in own]
        if len(stated) < len(joints):
            stated = [*metadata.joint_names, "absent"]
        for place, (name, other) in enumerate(zip(joints, stated, strict=False)):
            if plain_name(name) != plain_name(other):
                yield _difference(f"joint {place} of {what}", name, other)
                break


def _in_action(compiled: CompiledRobot, metadata: Metadata) -> list[str]:
    action, servos = compiled.description.action, compiled.servos
    joints = [plain_name(name) for name in compiled.joints]
    driven = [joints[place] for place in compiled.driven]
    named = [plain_name(name) for name in metadata.joint_names] or joints

    def stated(key: str) -> dict[str, float]:
        values = getattr(metadata, key)
        if not values:
            return {}
        return mjlab.by_joint(key, values, driven if len(values) == len(driven) else named)

    kp, kd, default = map(stated, ("joint_stiffness", "joint_damping", "default_joint_pos"))
    for name, kd_in_joint in zip(joints, servos.kd_in_joint, strict=False):
        if name not in kp or name not in kd:
            continue
        if not mjlab.are_gains(kp[name], kd[name], has_a_servo=kd_in_joint):
            del kp[name], kd[name]
        elif kd[name] == 0 and kd_in_joint:
            del kd[name]
    offset = {name: default[name] for name in driven if name in default}
    scale = {name: value for name, value in stated("action_scale").items() if name in driven}
    compared: list[tuple[str, Numbers | np.ndarray | None, dict[str, float], int]] = [
        ("the action's scale", action.scale, scale, _DECIMALS),
        ("the default pose", servos.default, default, _DECIMALS),
        ("the action's offset", action.offset, offset, _DECIMALS),
        ("kp", servos.kp, kp, _GAIN_DECIMALS),
        ("kd", servos.kd if action.kd is None else action.kd, kd, _GAIN_DECIMALS),
    ]
    found = []
    for what, configured, values, decimals in compared:
        if configured is None:
            continue
        each = np.resize(configured, len(joints)).tolist()  # one for all, or the first servos'
        for joint, name, own in zip(compiled.joints, joints, each, strict=True):
            if name in values and not _agree(own, values[name], decimals):
                found.append(_difference(f"{what} at {joint}", f"{own:g}", f"{values[name]:g}"))
    return found


def _in_observation(observation: Observation, metadata: Metadata) -> Iterator[str]:
    if not metadata.observation_names:
        return
    places = _places_of_terms(observation.terms, metadata.observation_names)
    if places is None:
        own, stated = ", ".join(observation.terms), ", ".join(metadata.observation_names)
        yield _difference("the list of terms", f"[{own}]", f"[{stated}]")
        return
    for term, place in places.items():
        yield from _in_term(observation, term, metadata, place)
    has_history = max(metadata.observation_terms_history_length, default=0) > 1
    if has_history and observation.newest_first:
        yield _difference("the history", "newest first", "oldest first")
    is_by_term = len(observation.terms) > 1 and all(metadata.observation_terms_flatten_history_dim)
    if has_history and is_by_term and observation.layout != "term":
        yield _difference("the history", f"grouped by {observation.layout}", "grouped by term")


def _places_of_terms(terms: Sequence[str], names: Sequence[str]) -> dict[str, int] | None:
    """The place among the metadata's `names` of each term that has one, or None if they differ.

    A name that is not one of mjlab's own could be any term. So could a sensor, a constant or a
    user's function. Either may stand for several on the other side.
    """
    stated = [mjlab.TERMS.get(name) for name in names]
    own = [None if ":" in term else term for term in terms]
    if len(own) == len(stated):
        pairs = zip(own, stated, strict=True)
        if any(ours and theirs and ours != theirs for ours, theirs in pairs):
            return None
        return {term: place for place, term in enumerate(terms)}
    only_own = set(own) - set(stated) - {None}
    only_stated = set(stated) - set(own) - {None}
    if (only_own and None not in stated) or (only_stated and None not in own):
        return None
    places = {term: stated.index(term) for term in terms if term in stated}
    return places if list(places.values()) == sorted(places.values()) else None


def _in_term(observation: Observation, term: str, metadata: Metadata, place: int) -> Iterator[str]:
    scale = np.atleast_1d(observation.scale.get(term, 1.0)).tolist()
    if metadata.observation_terms_scale:
        stated = metadata.observation_terms_scale[place]
        width = max(len(scale), len(stated))
        if not all(map(_agree, np.resize(scale, width), np.resize(stated, width))):
            yield _difference(f"the scale of {term}", _listed(scale), _listed(stated))
    if metadata.observation_terms_clip:
        own_ends = observation.clip.get(term, (-math.inf, math.inf))
        stated_ends = metadata.observation_terms_clip[place]
        ends = np.clip([own_ends, stated_ends], -_NO_REAL_CLIP, _NO_REAL_CLIP)
        is_clipped = (abs(ends) < _NO_REAL_CLIP).any()
        if not all(map(_agree, *ends)):
            yield _difference(f"the clip of {term}", _listed(own_ends), _listed(stated_ends))
        elif is_clipped and observation.scale_first and set(scale) != {1}:
            yield _difference(term, "scaled and then clipped", "clipped and then scaled")
    if metadata.observation_terms_history_length:
        history = observation.history
        length = history if isinstance(history, int) else history.get(term, 1)
        stated_length = max(metadata.observation_terms_history_length[place], 1)
        if length != stated_length:
            yield _difference(f"the history of {term}", length, stated_length)


def _listed(numbers: Sequence[float]) -> str:
    text = ", ".join(f"{number:g}" for number in numbers)
    return text if len(numbers) == 1 else f"[{text}]"
