"""What a robot carries: on its trunk, or at the tip of an arm."""

from functools import partial

import numpy as np

from robust_gym.core.checks import NON_NEGATIVE, Range
from robust_gym.parameters.param import Knob
from robust_gym.robots.faults.world import Fault, World
from robust_gym.robots.model.base import PAYLOAD, in_frame_of
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.model.rotations import as_matrix


def _payload(carrier: int, usual_kg: float) -> Fault:
    def add(world: World, mass_kg: np.ndarray) -> None:
        world.mechanics.mass[carrier] += mass_kg.item()

    usual = 0.0, float(f"{usual_kg:.3g}")
    return Fault(Knob(0.0, NON_NEGATIVE, usual, unit="kg", phrase="carries {}"), add)


def _at_the_tip(compiled: CompiledRobot) -> dict[str, Fault]:
    model = compiled.model
    moving_kg = model.body_mass[np.setdiff1d(compiled.bodies, compiled.base.trunk)].sum()
    return {"payload_kg": _payload(model.body(PAYLOAD).id, moving_kg / 10)}


def load_faults(compiled: CompiledRobot) -> dict[str, Fault]:
    """They act on the trunk as a whole, however many bodies a model cuts it into."""
    model, base = compiled.model, compiled.base
    if not compiled.is_floating:
        return _at_the_tip(compiled) if compiled.description.task.site else {}
    carrier = max(
        base.trunk, key=lambda body: (model.body(body).name == PAYLOAD, model.body_mass[body])
    )
    turns = [as_matrix(in_frame_of(model, base.root, body)[1]) for body in base.trunk]
    axes = np.transpose(turns, (0, 2, 1)) @ base.axes  # in each body's own frame

    def move_centre(axis: int, world: World, distance_m: np.ndarray) -> None:
        world.mechanics.centre[base.trunk] += distance_m.item() * axes[:, :, axis]

    shift = Knob(0.0, Range(-1, 1), (-0.05, 0.05), unit="m")
    return {
        "payload_kg": _payload(carrier, model.body_subtreemass[base.root] / 4),
        "com_x_m": Fault(shift, partial(move_centre, 0)),
        "com_y_m": Fault(shift, partial(move_centre, 1)),
        "com_z_m": Fault(shift, partial(move_centre, 2)),
    }
