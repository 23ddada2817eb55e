"""A robot's signals at one step, by name and in their units."""

import math

import numpy as np

from robust_gym.robots.sim.simulation import Outcome, Simulation


def signals(
    sim: Simulation, outcome: Outcome, actions: np.ndarray, return_before: float
) -> dict[str, float]:
    """Of the first lane."""
    compiled, step, motion = sim.compiled, outcome.step, outcome.step.motion
    found = {
        "reward": outcome.rewards[0],
        "return": return_before + outcome.rewards[0],
        "time_s": sim.steps[0] * compiled.control_dt,
    }
    if compiled.is_floating:
        found["height_m"] = motion.height[0]
        found["tilt_deg"] = math.degrees(math.acos(np.clip(motion.upright[0], -1, 1)))
    found |= {name: values[0] for name, values in sim.task.measures(step).items()}
    found |= {"torque_peak": step.torque_share[0], "power_w": step.power[0]}
    for name, value in zip(sim.task.commands, step.command[0], strict=True):
        found[f"command_{name}"] = value
    targets = sim.wiring.targets(sim.wiring.clipped(actions[:1]))[0]
    torques = sim.physics.torques(outcome.lanes)[:, 0].mean(axis=0)
    for index, joint in enumerate(compiled.servos.names):
        found[f"{joint}.position"] = motion.angles[0, index]
        found[f"{joint}.velocity"] = motion.rates[0, index]
        found[f"{joint}.target"] = targets[index]
        found[f"{joint}.torque"] = torques[index]
    return {"step": int(sim.steps[0])} | {name: float(value) for name, value in found.items()}
