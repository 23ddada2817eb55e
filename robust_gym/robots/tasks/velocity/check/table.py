"""What each input and output of a policy is wired to, as tables."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from robust_gym.robots.sim.wiring import Wiring


def inputs_table(wiring: Wiring) -> pd.DataFrame:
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


def outputs_table(wiring: Wiring) -> pd.DataFrame:
    """A row for each output, whose joint's target is `offset + scale * output`, in radians."""
    compiled = wiring.task.compiled
    servos, driven = compiled.servos, compiled.driven
    kd = np.where(servos.kd_in_joint, compiled.model.dof_damping[servos.dofs], servos.kd)
    limits = np.abs(servos.torque_range).max(axis=1)
    return pd.DataFrame(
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


def inputs_as_text(inputs: pd.DataFrame, joints: Sequence[str]) -> str:
    """A history grouped by term takes a line for each term, and any other one for each reading."""
    lines = [("inputs", "term", "scale", "steps old", "reads")]
    ages = inputs["steps_old"]
    is_new = (inputs["term"] != inputs["term"].shift()) | (ages == ages.shift())
    for _, readings in inputs.groupby(is_new.cumsum()):
        head, tail = readings.iloc[0], readings.iloc[-1]
        scales = head["scale"] if len(set(head["scale"])) > 1 else head["scale"][:1]
        reads = ", ".join(head["reads"])
        lines.append(
            (
                f"{head['first']}-{tail['last']}",
                head["term"],
                ", ".join(f"{scale:g}" for scale in scales),
                ", ".join(map(str, readings["steps_old"])),
                "the joints below, in order" if head["reads"] == list(joints) else reads,
            )
        )
    return aligned(lines if ages.any() else [(*line[:3], line[4]) for line in lines])


def outputs_as_text(outputs: pd.DataFrame) -> str:
    lines = [tuple(outputs.columns)]
    for output, joint, *numbers in outputs.itertuples(index=False):
        lines.append((str(output), joint, *("-" if np.isnan(n) else f"{n:.4g}" for n in numbers)))
    return aligned(lines)


def aligned(lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
