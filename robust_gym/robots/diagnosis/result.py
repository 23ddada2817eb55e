"""`check`, and its result: tables of what each input and output is wired to, and of the walks."""

import json
from collections.abc import Sequence

import numpy as np
import pandas as pd

from robust_gym.policies.recognize import as_actor
from robust_gym.robots.diagnosis.attempts import Attempts
from robust_gym.robots.diagnosis.mistakes import edits
from robust_gym.robots.diagnosis.search import Finding, examine
from robust_gym.robots.robot import Robot
from robust_gym.robots.sim.wiring import Wiring

MOST_LABELS = 12  # of a term, in the printed table


class Check:
    """How a robot is wired, how it walks, and the repair if it needs one. Print it to see all.

    Attributes:
        ok: As it is wired, it meets an audit's default requirement in every attempt.
        fixed: If not, the robot that does, or None if no usual change makes it walk.
        change: What was wrong and what to edit, or None if `fixed` is.
        edits: The lines of the description's TOML that differ in `fixed`.
        tried: How many changes were played.
        inputs: A row for each reading of a term: its `first` and `last` index, `term`,
            `steps_old`, and each number's `scale` and what it `reads`.
        outputs: A row for each output: its `joint`, `offset`, `scale`, gains and `torque_limit`.
        walks: A row for each direction: the command, the mean speeds, a `verdict`, and the
            columns of the requirement that are `broken`. A task other than walking has a row
            for each of a few episodes, with its own columns.
    """

    def __init__(self, robot: Robot, finding: Finding) -> None:
        self._name, self._finding = robot.name, finding
        self._control_dt = robot.description.control_dt
        self.ok, self.tried = finding.ok, finding.tried
        self.inputs = _inputs_table(robot.wiring)
        self.outputs = _outputs_table(robot.wiring)
        self.walks = _walks_table(finding.walks)
        self.fixed: Robot | None = None
        self.change: str | None = None
        self.edits: list[str] = []
        if finding.repair:
            cause, description = finding.repair.candidate
            self.fixed = robot.with_description(description)
            self.edits = edits(robot.description, description)
            self.change = f"{cause} Set {' and '.join(self.edits)}."

    def __repr__(self) -> str:
        return f"Check({self._name!r}, ok={self.ok}, change={self.change!r})"

    def __str__(self) -> str:
        finding = self._finding
        parts = [
            f"{self._name}: {self.inputs['last'].max() + 1} inputs and {len(self.outputs)} "
            f"outputs, every {1000 * self._control_dt:g} ms",
            _inputs_as_text(self.inputs, list(self.outputs["joint"])),
            _outputs_as_text(self.outputs),
            _walks_as_text(finding.walks),
            "\n".join([f"{'OK' if self.ok else 'Not OK'}.", *finding.sentences()]),
        ]
        if finding.repair:
            parts.append(_walks_as_text(finding.repair.walks))
            parts.append("\n    ".join(["In the robot's TOML, set:", *self.edits]))
        return "\n\n".join(parts)

    def to_dict(self) -> dict[str, object]:
        """Plain data, fit for JSON."""
        repair = self._finding.repair
        return {
            "robot": self._name,
            "ok": self.ok,
            "summary": " ".join(self._finding.sentences()),
            "change": self.change,
            "edits": self.edits,
            "tried": self.tried,
            "inputs": _records(self.inputs),
            "outputs": _records(self.outputs),
            "walks": _records(self.walks),
            "fixed_walks": _records(_walks_table(repair.walks)) if repair else None,
        }


def check(robot: Robot, policy: object = None) -> Check:
    """Play a robot at its task. If it does not follow, try the usual wiring mistakes.

    It writes nothing, and leaves `robot` as it is.

    Args:
        robot: From `robots.load`.
        policy: Any one policy that a sweep takes. By default, the robot's own.
    """
    if not isinstance(robot, Robot):
        raise ValueError(f"robot must come from robust_gym.robots.load, got {robot!r}")
    actor = as_actor(robot.policy if policy is None else policy, deterministic=True)
    if actor is None:
        raise ValueError(
            "policy must be one ONNX or TorchScript file, function or object with predict, got "
            f"{policy!r}"
        )
    actor.fit(actor.name, robot.wiring.interface)
    return Check(robot, examine(robot.task, actor))


def _inputs_table(wiring: Wiring) -> pd.DataFrame:
    """A row for each reading of a term, whose first and last inputs are `first` and `last`."""
    settings, rows, first = wiring.task.compiled.description.observation, [], 0
    for place, age in wiring.inputs:
        name, labels = settings.terms[place], wiring.terms[place].labels
        rows.append(
            {
                "first": first,
                "last": first + len(labels) - 1,
                "term": name,
                "steps_old": age,
                "scale": np.broadcast_to(settings.scale.get(name, 1.0), len(labels)).tolist(),
                "reads": labels,
            }
        )
        first += len(labels)
    return pd.DataFrame(rows)


def _outputs_table(wiring: Wiring) -> pd.DataFrame:
    """A row for each output, whose joint's target is `offset + scale * output`."""
    compiled = wiring.task.compiled
    servos, driven = compiled.servos, compiled.driven
    kd = np.where(servos.kd_in_joint, compiled.model.dof_damping[servos.dofs], servos.kd)
    limits = np.abs(servos.torque_range).max(axis=1)
    outputs = pd.DataFrame(
        {
            "output": range(len(driven)),
            "joint": [compiled.joints[place] for place in driven],
            "offset": wiring.offset,
            "scale": wiring.action_scale,
            "kp": servos.kp[driven],
            "kd": kd[driven],
            "torque_limit": np.where(np.isfinite(limits), limits, np.nan)[driven],
        }
    )
    is_usual = (servos.drives == "position").all()
    return outputs if is_usual else outputs.assign(drive=servos.drives[driven])


def _inputs_as_text(inputs: pd.DataFrame, joints: Sequence[str]) -> str:
    """A history grouped by term takes a line for each term, and any other one for each reading."""
    lines = [("inputs", "term", "scale", "steps old", "reads")]
    ages = inputs["steps_old"]
    is_new = (inputs["term"] != inputs["term"].shift()) | (ages == ages.shift())
    for _, readings in inputs.groupby(is_new.cumsum()):
        head, tail = readings.iloc[0], readings.iloc[-1]
        scales = head["scale"] if len(set(head["scale"])) > 1 else head["scale"][:1]
        reads = ", ".join(head["reads"])
        if len(head["reads"]) > max(len(joints), MOST_LABELS):
            reads = f"{', '.join(head['reads'][:2])}, ... {head['reads'][-1]}"
        lines.append(
            (
                f"{head['first']}-{tail['last']}",
                head["term"],
                ", ".join(f"{scale:g}" for scale in scales),
                ", ".join(map(str, readings["steps_old"])),
                "the joints below, in order" if head["reads"] == list(joints) else reads,
            )
        )
    return _aligned(lines if ages.any() else [(*line[:3], line[4]) for line in lines])


def _outputs_as_text(outputs: pd.DataFrame) -> str:
    lines = [tuple(outputs.columns)]
    for row in outputs.itertuples(index=False):
        cells = (f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in row)
        lines.append(tuple("-" if cell == "nan" else cell for cell in cells))
    return _aligned(lines)


def _aligned(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def _walks_table(walks: Attempts) -> pd.DataFrame:
    return pd.DataFrame(
        {
            walk.unit: walk.name,
            **walk.figures,
            "fell_at_s": walk.fell_at,
            "verdict": walk.verdict,
            "broken": ", ".join(walk.broken),
        }
        for walk in walks
    ).astype({"fell_at_s": float})


def _walks_as_text(walks: Attempts) -> str:
    lines = [(walks[0].unit, *walks[0].cells, "verdict")]
    for walk in walks:
        verdict = walk.verdict if walk.fell_at is None else f"falls at {walk.fell_at:.1f} s"
        lines.append((walk.name, *walk.cells.values(), verdict))
    return _aligned(lines)


def _records(frame: pd.DataFrame) -> object:
    return json.loads(frame.to_json(orient="records"))
