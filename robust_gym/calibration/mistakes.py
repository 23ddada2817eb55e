"""Logs that do not mean what they say: degrees, flipped signs and swapped joints.

Each suspicion is a repair of the log. It is believed if the model then follows the log far better.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from robust_gym.calibration.fitting import LEAST_ERROR, Solution, solve
from robust_gym.calibration.repairs import ColumnFix, possible_repairs, repaired
from robust_gym.calibration.replay import Replayer
from robust_gym.calibration.stand import Stand
from robust_gym.calibration.windows import Windows

PAST_A_LIMIT = 0.3  # rad; a real joint's stop can lie a little past the model's
# What is left of the error in the joints that a repair touches:
_PLAIN, _SUSPECT, _PROVEN = 0.1, 0.8, 0.6
_WILD = 3  # an error, as a multiple of what there was to explain
_OTHER_CAUSES = (
    "the model has another zero or tighter limits than the machine, or that several joints are in "
    "another order"
)
_PROBES = 3  # windows on which each repair is tried
_SHOWN = 4  # causes, in a message


def check_limits(replayer: Replayer, windows: Windows) -> None:
    """Refuse positions that the machine cannot reach."""
    stand = replayer.stand
    outside = _past_limits(stand, windows)
    if not outside.any():
        return
    ends, probes, shares = _ends(windows), _probes(windows), {}
    for repair in possible_repairs(stand, windows):
        joints = repair.joints
        helps = outside[joints].any() and not _past_limits(stand, repair.of(ends))[joints].any()
        if helps and _tracks(repair, probes):
            mended = repair.of(probes)
            errors = _by_joint(replayer.errors(mended, {}))
            shares[repair] = _share(_by_joint(mended.at_stake), errors, joints)
    causes = [repair.cause for repair in _best(shares)]
    first = int(outside.argmax())
    (low, high), (least, most) = stand.limits[first], ends.position[0, :, first]
    cause = _listed(causes) or _OTHER_CAUSES
    raise ValueError(
        f"In the log, {stand.joints[first]} goes from {least:.3g} to {most:.3g}, and its limits in "
        f"the model are {low:.3g} and {high:.3g}. The likely cause is that {cause}."
    )


def suspects(replayer: Replayer, windows: Windows, params: Mapping[str, float]) -> list[ColumnFix]:
    """Repairs that help at these values, each on top of the last. A plain mistake is an error."""
    stand, probes, ends = replayer.stand, _probes(windows), _ends(windows)

    def errors_with(repairs: Sequence[ColumnFix]) -> np.ndarray:
        return _unshrunk(replayer.errors(repaired(probes, repairs), params), repairs)

    alone = {
        repair: errors_with([repair])
        for repair in possible_repairs(stand, windows)
        if not _past_limits(stand, repair.of(ends)).any() and _tracks(repair, probes)
    }
    before = errors = errors_with([])
    helpful = [one for one in alone if _share(before, alone[one], one.joints) < _SUSPECT]
    found: list[ColumnFix] = []
    for repair in sorted(helpful, key=lambda one: float(np.linalg.norm(alone[one]))):
        if any(set(repair.joints) & set(other.joints) for other in found):
            continue
        after = errors_with([*found, repair])
        if _share(errors, after, repair.joints) < _SUSPECT:
            found, errors = [*found, repair], after
        elif len(found) == 1 and np.allclose(alone[repair], errors, rtol=0.05):  # a mirror image
            found = [replace(found[0], cause=f"{found[0].cause}, or that {repair.cause}")]
    if any(_share(before, errors, one.joints) < _PLAIN for one in found):
        raise _refusal([one for one in found if _share(before, errors, one.joints) < _PROVEN])
    return found


def check_suspects(
    replayer: Replayer, windows: Windows, solution: Solution, repairs: Sequence[ColumnFix]
) -> None:
    """Fit the repaired log too, and refuse the log if that goes far better."""
    if not repairs:
        return
    before = _by_joint(solution.errors)
    after = _unshrunk(
        solve(replayer, repaired(windows, repairs), solution.unknowns).errors, repairs
    )
    proven = [one for one in repairs if _share(before, after, one.joints) < _PROVEN]
    if proven:
        raise _refusal(proven)


def _tracks(repair: ColumnFix, windows: Windows) -> bool:
    """Changing only one of position and target must bring them closer. This spares a replay."""
    if (repair.positions and repair.commands) or windows.by_torque[:, repair.joints].any():
        return True
    before, after = _by_joint(windows.at_stake), _by_joint(repair.of(windows).at_stake)
    return _share(before, after, repair.joints) < _SUSPECT


def _probes(windows: Windows) -> Windows:
    """The few in which the joints move most."""
    travel = np.ptp(windows.position, axis=1)
    liveliness = (travel / (travel.max(axis=0) + LEAST_ERROR)).sum(axis=1)
    return windows[np.argsort(-liveliness, kind="stable")[:_PROBES]]


def _best(shares: Mapping[ColumnFix, float]) -> list[ColumnFix]:
    """No two are on one joint. One repair of several joints beats separate ones that do as well."""
    found: list[ColumnFix] = []
    for repair in sorted(shares, key=lambda one: shares[one] / min(len(one.joints), 2)):
        taken = {joint for other in found for joint in other.joints}
        if shares[repair] < _WILD and taken.isdisjoint(repair.joints):
            found.append(repair)
    return found


def _ends(windows: Windows) -> Windows:
    """One window, whose two samples are each joint's least and greatest position."""
    ends = np.quantile(windows.position, [0.001, 0.999], axis=(0, 1))
    return replace(windows[:1], position=ends[None])


def _past_limits(stand: Stand, windows: Windows) -> np.ndarray:
    (least, most), (low, high) = _ends(windows).position[0], stand.limits.T
    return windows.is_logged[0] & ((least < low - PAST_A_LIMIT) | (most > high + PAST_A_LIMIT))


def _by_joint(errors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.mean(errors**2, axis=(0, 1))) + LEAST_ERROR


def _unshrunk(errors: np.ndarray, repairs: Sequence[ColumnFix]) -> np.ndarray:
    """Each joint's error in the log's own units, or making the angles small would look a gain."""
    sizes = _by_joint(errors)
    for repair in repairs:
        sizes[repair.joints] /= abs(repair.factor) if repair.positions else 1
    return sizes


def _share(before: np.ndarray, after: np.ndarray, joints: list[int]) -> float:
    return float(np.linalg.norm(after[joints]) / np.linalg.norm(before[joints]))


def _listed(causes: list[str]) -> str:
    more = f", among {len(causes)} such mistakes" if len(causes) > _SHOWN else ""
    return ", and that ".join(causes[:_SHOWN]) + more


def _refusal(repairs: Sequence[ColumnFix]) -> ValueError:
    return ValueError(
        f"The log does not match the model. The likely cause is that "
        f"{_listed([repair.cause for repair in repairs])}: with that undone, the model follows "
        "the log far better. Correct the log, or its names with `columns`."
    )
