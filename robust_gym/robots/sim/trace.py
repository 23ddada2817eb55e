"""A robot's signals at one step, by name and in their units."""

import math

import numpy as np

from robust_gym.robots.sim.simulation import Outcome, Simulation

HEADLINE = ("tilt_deg", "height_m", "tracking_error", "speed_x", "torque_peak", "power_w")


def signals(
    sim: Simulation, outcome: Outcome, actions: np.ndarray, return_before: float
) -> dict[str, float]:
    """Of the first lane."""
    compiled, step, motion = sim.compiled, outcome.step, outcome.step.motion
    tracking_error, yaw_error = step.errors()
    found = {
        "reward": outcome.rewards[0],
        "return": return_before + outcome.rewards[0],
        "time_s": sim.steps[0] * compiled.control_dt,
        "height_m": motion.height[0],
        "tilt_deg": math.degrees(math.acos(np.clip(motion.upright[0], -1, 1))),
        "tracking_error": tracking_error[0],
        "yaw_error": yaw_error[0],
        "torque_peak": step.torque_share[0],
        "power_w": step.power[0],
    }
    for index, axis in enumerate(("x", "y", "yaw")):
        found[f"speed_{axis}"] = motion.speed[0, index]
        found[f"command_{axis}"] = step.command[0, index]
    targets = sim.wiring.targets(sim.wiring.clipped(actions[:1]))[0]
    torques = sim.physics.torques(outcome.lanes)[0].mean(axis=0)
    for index, joint in enumerate(compiled.servos.names):
        found[f"{joint}.position"] = motion.angles[0, index]
        found[f"{joint}.velocity"] = motion.rates[0, index]
        found[f"{joint}.target"] = targets[index]
        found[f"{joint}.torque"] = torques[index]
    return {"step": int(sim.steps[0])} | {name: float(value) for name, value in found.items()}
