"""The commands that a calibration's page suggests. Each runs as it is, from the same folder."""

import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from robust_gym.calibration.result import Fit

NOTICEABLY = 1.05  # times the error
BEYOND_A_STAND = ("payload_kg", "friction", "push_mps")


class Call(NamedTuple):
    """The command line that made a fit, in words.

    Attributes:
        machine: The model or the robot, with the options that complete a robot's files.
        options: Those of the fit, but for `--fit`.
        walks: It is a robot on a floor.
    """

    machine: Sequence[str]
    logs: Sequence[str]
    options: Sequence[str] = ()
    walks: bool = False


def followed_worse(fit: Fit) -> list[str]:
    """The joints that the fitted model follows less well than the given one."""
    errors = fit.errors
    return errors.index[errors["after"] > NOTICEABLY * errors["before"]].tolist()


def refit_command(fit: Fit, call: Call, folder: Path) -> str:
    """The same fit, but joints that shared a value with a worse one get their own; or nothing."""
    worse, names = followed_worse(fit), []
    for name in fit.params:
        whole, _, pattern = name.partition(":")
        sharing = [joint for joint in fit.joints if fnmatchcase(joint, pattern)]
        is_split = len(sharing) > 1 and set(sharing) & set(worse)
        names += [f"{whole}:{joint}" for joint in sharing] if is_split else [name]
    if names == list(fit.params):
        return ""
    fits = [word for name in names for word in ("--fit", name)]
    words = [*call.machine, *call.logs, *call.options, *fits, "--output", str(folder / "by-joint")]
    return shlex.join(["robust-gym", "calibrate", *words])


def audit_command(fit: Fit, call: Call, ranges: Path) -> str:
    """A bare model has no policy to audit, so the reader must name their robot."""
    machine = call.machine if fit.stand.is_robot else ["your-robot.toml"]
    others = [word for name in BEYOND_A_STAND for word in ("--range", name)] if call.walks else []
    return shlex.join(["robust-gym", "audit", *machine, "--ranges", str(ranges), *others])
