"""What a robot carries."""

from functools import partial

import numpy as np

from robust_gym._checks import NON_NEGATIVE, Range
from robust_gym.parameters.param import Knob
from robust_gym.robots.rig import Rig
from robust_gym.robots.world import Fault, World


def load_faults(rig: Rig) -> dict[str, Fault[World]]:
    def add_payload(world: World, mass_kg: np.ndarray) -> None:
        world.mechanics.mass[rig.base] += mass_kg.item()

    def move_centre(axis: int, world: World, distance_m: np.ndarray) -> None:
        world.mechanics.centre[rig.base] += distance_m.item() * rig.axes[:, axis]

    quarter = float(f"{rig.model.body_subtreemass[rig.base] / 4:.3g}")
    shift = Knob(0.0, Range(-1, 1), (-0.05, 0.05), unit="m")
    return {
        "payload_kg": Fault(
            Knob(0.0, NON_NEGATIVE, (0.0, quarter), unit="kg", phrase="carries {}"), add_payload
        ),
        "com_x_m": Fault(shift, partial(move_centre, 0)),
        "com_y_m": Fault(shift, partial(move_centre, 1)),
        "com_z_m": Fault(shift, partial(move_centre, 2)),
    }
