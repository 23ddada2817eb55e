"""What a robot carries."""

from functools import partial

import numpy as np

from robust_gym._checks import NON_NEGATIVE, Range
from robust_gym.parameters.param import Knob
from robust_gym.robots.faults.world import Fault, World
from robust_gym.robots.model.compiled import CompiledRobot


def load_faults(compiled: CompiledRobot) -> dict[str, Fault[World]]:
    def add_payload(world: World, mass_kg: np.ndarray) -> None:
        world.mechanics.mass[compiled.base] += mass_kg.item()

    def move_centre(axis: int, world: World, distance_m: np.ndarray) -> None:
        world.mechanics.centre[compiled.base] += distance_m.item() * compiled.axes[:, axis]

    quarter = float(f"{compiled.model.body_subtreemass[compiled.base] / 4:.3g}")
    shift = Knob(0.0, Range(-1, 1), (-0.05, 0.05), unit="m")
    return {
        "payload_kg": Fault(
            Knob(0.0, NON_NEGATIVE, (0.0, quarter), unit="kg", phrase="carries {}"), add_payload
        ),
        "com_x_m": Fault(shift, partial(move_centre, 0)),
        "com_y_m": Fault(shift, partial(move_centre, 1)),
        "com_z_m": Fault(shift, partial(move_centre, 2)),
    }
