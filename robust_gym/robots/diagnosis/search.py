"""Play a robot as it is wired, and look for a usual mistake if it does not follow."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from robust_gym.perturbations.physics.mujoco.features import no_mujoco_log
from robust_gym.policies.actor import Actor, repeatable
from robust_gym.robots.diagnosis.attempts import Attempts, follows, full_run, mean_error, stays_up
from robust_gym.robots.diagnosis.mistakes import Candidate, candidates
from robust_gym.robots.diagnosis.screening import screen
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.tasks.task import Task

FINALISTS = 4  # the best of the screen, which get a full run
CLOSE_SECOND = 1.5  # times the error of one that was confirmed, within which the rest still get it
# Shares of the error of a robot that stays up, to be met in the screen and in the full run.
PROMISING, CLEARLY_BETTER = 0.9, 0.6
_SYMPTOMS = {
    "astray": "goes astray",
    "weak": "is slow",
    "loose": "is inexact",
    "creeps": "creeps",
    "kneels": "bears on more than its feet",
    "shakes": "shakes",
    "misses": "misses its requirement",
}
_OTHER_CAUSES = (
    "These causes remain: two mistakes at once; a wrong pose, gain or IMU; an observation "
    "normaliser that the export left out; or a policy that cannot do better on this model."
)


class Repair(NamedTuple):
    """A change, and its full run."""

    candidate: Candidate
    walks: Attempts


class Finding(NamedTuple):
    """What a check found.

    Attributes:
        walks: Those of the robot as it is wired.
        tried: How many changes were played.
        repair: One with which the robot follows in every attempt.
        lead: If there is none, one with which it comes clearly closer.
    """

    walks: Attempts
    tried: int = 0
    repair: Repair | None = None
    lead: Repair | None = None

    @property
    def ok(self) -> bool:
        return follows(self.walks)

    def sentences(self) -> list[str]:
        """How it walked, and what the search made of that."""
        found = [_symptom(self.walks)]
        if self.repair:
            after = _symptom(self.repair.walks, "With that changed, the robot")
            return [*found, self.repair.candidate.cause, after]
        if self.ok:
            return found
        found.append(f"None of {self.tried} usual changes to the wiring mends all of that.")
        if self.lead:
            found.append(
                f"One comes closer, and may be part of the cause: {self.lead.candidate.cause}"
            )
            found.append(_symptom(self.lead.walks, "With that changed, the robot"))
        return [*found, _OTHER_CAUSES]


def _symptom(walks: Attempts, subject: str = "The robot") -> str:
    unit = walks[0].unit
    if falls := [walk.fell_at for walk in walks if walk.fell_at is not None]:
        return (
            f"{subject} falls in {len(falls)} of {len(walks)} {unit}s, the first time after "
            f"{min(falls):.1f} s."
        )
    faults = []
    for verdict, words in _SYMPTOMS.items():
        if names := [walk.name for walk in walks if walk.verdict == verdict]:
            where = f"in every {unit}" if len(names) == len(walks) else f"({', '.join(names)})"
            faults.append(f"{words} {where}")
    if not faults:
        return f"{subject} stays up and follows in every {unit}."
    return f"{subject} stays up, but {' and '.join(faults)}."


def diagnose(task: Task, actor: Actor) -> list[str]:
    """A few sentences on why this actor may fail in the nominal world."""
    finding = examine(task, actor)
    advice = "`robust-gym check` shows what to edit, and writes the repair with --output."
    return finding.sentences() + ([advice] if finding.repair else [])


def examine(task: Task, actor: Actor) -> Finding:
    """The actor must already fit the robot.

    A weak policy and a miswired one can walk alike. Only the second gains from a change of wiring.
    """
    with repeatable(actor), no_mujoco_log():
        walks = full_run(task, actor)
        if follows(walks):
            return Finding(walks)
        changes = candidates(task.compiled)
        runs = sorted(
            _full_runs(task, actor, changes, walks), key=lambda run: mean_error(run.walks)
        )
    repair = next((run for run in runs if follows(run.walks)), None)
    lead = next((run for run in runs if _comes_closer(run.walks, walks)), None)
    return Finding(walks, len(changes), repair, None if repair else lead)


def _full_runs(
    task: Task, actor: Actor, changes: Sequence[Candidate], before: Attempts
) -> list[Repair]:
    """Of the best of the screen, each on a robot that is built afresh."""
    descriptions = [task.compiled.description, *(each.description for each in changes)]
    own, *errors = screen(task, descriptions, actor)
    bar = PROMISING * own if stays_up(before) else math.inf
    runs = []
    for error, place in sorted(zip(errors, range(len(changes)), strict=True))[:FINALISTS]:
        if error >= bar:
            break
        changed = type(task)(CompiledRobot(changes[place].description, task.is_floating))
        runs.append(Repair(changes[place], full_run(changed, actor)))
        if follows(runs[-1].walks):
            bar = min(bar, CLOSE_SECOND * error)
    return runs


def _comes_closer(after: Attempts, before: Attempts) -> bool:
    """It stays up, loses no direction that it followed, and gains some."""
    old, new = ({walk.name for walk in walks if follows([walk])} for walks in (before, after))
    is_closer = not stays_up(before) or mean_error(after) <= CLEARLY_BETTER * mean_error(before)
    return stays_up(after) and is_closer and new > old
