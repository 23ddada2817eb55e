"""Walk a robot as it is wired, and look for a usual mistake if it does not follow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from robust_gym.policies.actor import Actor
from robust_gym.policies.seeding import repeatable
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.sim.physics import no_mujoco_log
from robust_gym.robots.tasks.velocity.check.mistakes import Candidate, candidates
from robust_gym.robots.tasks.velocity.check.screening import screen
from robust_gym.robots.tasks.velocity.check.walking import (
    Walk,
    mean_error,
    walk_everywhere,
    walks_at_all,
)

FINALISTS = 4  # the best of the screen, which get a full run
CLOSE_SECOND = 1.5  # times the error of one that was confirmed, within which the rest still get it
# Shares of the error of a robot that already walks, to be met in the screen and in the full run.
PROMISING, CLEARLY_BETTER = 0.9, 0.6


class Repair(NamedTuple):
    """A change, and the full run that confirmed it."""

    candidate: Candidate
    walks: list[Walk]


class Finding(NamedTuple):
    """`walks` are those of the robot as it is wired, and `tried` counts the changes played."""

    walks: list[Walk]
    tried: int = 0
    repair: Repair | None = None

    @property
    def ok(self) -> bool:
        return walks_at_all(self.walks) and self.repair is None

    def sentences(self) -> list[str]:
        """How it walked, and what the search made of that."""
        if not self.tried:
            return [_symptom(self.walks)]
        if self.repair:
            after = _symptom(self.repair.walks, "With that changed, the robot")
            return [_symptom(self.walks), self.repair.candidate.cause, after]
        none = f"None of {self.tried} usual changes to the wiring"
        if self.ok:
            return [
                _symptom(self.walks),
                f"{none} does clearly better, so that is likely the policy.",
            ]
        return [
            _symptom(self.walks),
            f"{none} makes it walk. There may be two mistakes, or a wrong pose, gain or IMU; or "
            "the policy may not walk on this model.",
        ]


def _symptom(walks: Sequence[Walk], subject: str = "The robot") -> str:
    if falls := [walk.fell_at for walk in walks if walk.fell_at is not None]:
        return (
            f"{subject} falls in {len(falls)} of {len(walks)} directions, the first time after "
            f"{min(falls):.1f} s."
        )
    faults = []
    for verdict, words in ("astray", "goes astray"), ("weak", "is slow"), ("loose", "is inexact"):
        if names := [walk.direction.name for walk in walks if walk.verdict == verdict]:
            where = "in every direction" if len(names) == len(walks) else f"({', '.join(names)})"
            faults.append(f"{words} {where}")
    if not faults:
        return f"{subject} stays up and follows in every direction."
    return f"{subject} stays up, but {' and '.join(faults)}."


def examine(compiled: CompiledRobot, actor: Actor) -> Finding:
    """The actor must already fit the robot.

    A weak policy and a miswired one can walk alike. Only the second gains from a change of wiring,
    so the search runs on anything short of following in every direction.
    """
    with repeatable(actor), no_mujoco_log():
        walks = walk_everywhere(compiled, actor)
        if _followed(walks) == len(walks):
            return Finding(walks)
        changes = candidates(compiled)
        return Finding(walks, len(changes), _best_repair(compiled, actor, changes, walks))


def _best_repair(
    compiled: CompiledRobot, actor: Actor, changes: Sequence[Candidate], before: Sequence[Walk]
) -> Repair | None:
    """The best of the screen get a full run, each on a robot that is built afresh."""
    own, *errors = screen(
        compiled, [compiled.description, *(each.description for each in changes)], actor
    )
    bar = PROMISING * own if walks_at_all(before) else math.inf
    repairs = []
    for error, place in sorted(zip(errors, range(len(changes)), strict=True))[:FINALISTS]:
        if error >= bar:
            break
        walks = walk_everywhere(CompiledRobot(changes[place].description), actor)
        if _is_a_repair(walks, before):
            repairs.append(Repair(changes[place], walks))
            bar = min(bar, CLOSE_SECOND * error)
    return min(repairs, key=lambda repair: mean_error(repair.walks), default=None)


def diagnose(compiled: CompiledRobot, actor: Actor) -> list[str]:
    """What `examine` finds, for an audit whose robot fails in the nominal world."""
    finding = examine(compiled, actor)
    advice = "`robust-gym check` shows what to edit, and writes the repair with --output."
    return finding.sentences() + ([advice] if finding.repair else [])


def _followed(walks: Sequence[Walk]) -> int:
    return sum(walk.verdict == "follows" for walk in walks)


def _is_a_repair(after: Sequence[Walk], before: Sequence[Walk]) -> bool:
    if not (walks_at_all(after) and walks_at_all(before)):
        return walks_at_all(after)
    is_closer = mean_error(after) <= CLEARLY_BETTER * mean_error(before)
    return is_closer and _followed(after) > _followed(before)
