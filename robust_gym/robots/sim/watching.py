"""One episode of a robot, with its signals at each step and perhaps its pictures."""

import math
from collections.abc import Container

import numpy as np
import pandas as pd

from robust_gym.evaluation.simulator import Recording
from robust_gym.robots.render import Still, develop
from robust_gym.robots.sim.playing import Episode, EpisodePlayer
from robust_gym.robots.sim.simulation import Outcome, Simulation


def watch(
    player: EpisodePlayer, episode: Episode, frames: Container[int] | None, most_steps: int | None
) -> Recording:
    """As `Simulator.watch`."""
    runner = player.runner(1, [episode])
    runner.start(0, episode)
    sim, task = runner.sim, runner.sim.task
    stills: dict[int, Still] = {}
    trace: list[dict[str, float]] = []
    while True:
        is_last = not sim.live[0] or len(trace) == most_steps
        if frames is not None and (is_last or len(trace) in frames):
            stills[len(trace)] = Still.of(sim.physics, sim.worlds[0])
        if is_last:
            break
        actions = runner.act()
        trace.append(_signals(sim, sim.step(actions), actions, trace[-1]["return"] if trace else 0))
    description = task.compiled.description
    pictures = develop(description, task.is_floating, [*stills.values()]) if stills else []
    drawn = dict(zip(stills, pictures, strict=True))
    return Recording(sim.row(0), pd.DataFrame(trace), drawn, task.headline or task.columns)


def _signals(
    sim: Simulation, outcome: Outcome, actions: np.ndarray, return_before: float
) -> dict[str, float]:
    """Of the first lane, by name and in their units."""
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
