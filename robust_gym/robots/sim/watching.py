"""One episode of a robot, with its signals at each step and perhaps its pictures."""

import math
import sys
from collections.abc import Container

import numpy as np
import pandas as pd

from robust_gym.evaluation.simulator import Recording, Row
from robust_gym.robots.render.camera import develop
from robust_gym.robots.render.stage import Still
from robust_gym.robots.render.viewer import show
from robust_gym.robots.sim.playing import Episode, EpisodePlayer
from robust_gym.robots.sim.simulation import Outcome, Simulation


def watch(
    player: EpisodePlayer, episode: Episode, frames: Container[int] | None, most_steps: int | None
) -> Recording:
    """As `Simulator.watch`."""
    task = player.wiring.task
    row, trace, stills = _play(player, episode, frames, most_steps)
    description = task.compiled.description
    pictures = develop(description, task.is_floating, [*stills.values()]) if stills else []
    drawn = dict(zip(stills, pictures, strict=True))
    return Recording(row, trace, drawn, task.headline or task.columns, task.remark(row))


def view(player: EpisodePlayer, episode: Episode) -> None:
    task = player.wiring.task
    _, _, stills = _play(player, episode, range(sys.maxsize), None)
    show(task.compiled.description, task.is_floating, [*stills.values()])


def still_of(sim: Simulation) -> Still:
    """Its first lane."""
    batch, world, terrain = sim.physics.batch, sim.worlds[0], sim.compiled.terrain
    return Still(
        batch.qpos[0].copy(),
        batch.mocap_pos[0].copy(),
        batch.mocap_quat[0].copy(),
        world.bumps,
        world.slope,
        world.stairs(terrain) if terrain and world.rise else None,
        *sim.task.shown(sim.physics.motion(np.array([0])), sim.command[:1]),
    )


def _play(
    player: EpisodePlayer, episode: Episode, frames: Container[int] | None, most_steps: int | None
) -> tuple[Row, pd.DataFrame, dict[int, Still]]:
    runner = player.runner(1, [episode])
    runner.start(0, episode)
    sim, stills = runner.sim, {}
    trace: list[dict[str, float]] = []
    while True:
        is_last = not sim.live[0] or len(trace) == most_steps
        if frames is not None and (is_last or len(trace) in frames):
            stills[len(trace)] = still_of(sim)
        if is_last:
            return sim.row(0), pd.DataFrame(trace), stills
        trace.append(_signals(sim, sim.step(runner.act()), trace[-1]["return"] if trace else 0))


def _signals(sim: Simulation, outcome: Outcome, return_before: float) -> dict[str, float]:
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
    found |= {name: values[0] for name, values in step.measures.items()}
    found |= {"torque_peak": step.torque_share[0], "power_w": step.power[0]}
    for name, value in zip(sim.task.commands, step.command[0], strict=True):
        found[f"command_{name}"] = value
    torques = sim.physics.torques(outcome.lanes)[:, 0].mean(axis=0)
    for index, joint in enumerate(compiled.servos.names):
        found[f"{joint}.position"] = motion.angles[0, index]
        found[f"{joint}.velocity"] = motion.rates[0, index]
        found[f"{joint}.target"] = sim.targets[0, index]
        found[f"{joint}.torque"] = torques[index]
    return {"step": int(sim.steps[0])} | {name: float(value) for name, value in found.items()}
