"""One policy's episodes: in the nominal world, over the usual ranges, and along each parameter."""

from typing import NamedTuple

import pandas as pd

import robust_gym
from benchmarks.public.edge import Edge
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.limits.verdict import Sample
from robust_gym.analysis.study import Stage, Study, set_up
from robust_gym.evaluation.requirements import met_in, parse
from robust_gym.evaluation.simulator import Options

NOMINAL_EPISODES, USUAL_EPISODES = 48, 200
COLUMNS = ["axis", "level", "value", "failures", "episodes"]
ROUNDS, EPISODES_IN_A_ROUND = 12, 8


class Axis(NamedTuple):
    """The way from a parameter's nominal value to the furthest that is tested."""

    parameter: str
    nominal: float
    furthest: float

    def value(self, level: float) -> float:
        if self.parameter == "friction":  # even in logs
            return self.nominal * (self.furthest / self.nominal) ** level
        return self.nominal + level * (self.furthest - self.nominal)


def axes_for(mass_kg: float, friction: float) -> dict[str, Axis]:
    return {
        "payload": Axis("payload_kg", 0, 3 * mass_kg),
        "latency": Axis("latency_ms", 0, 200),
        "shove": Axis("push_mps", 0, 5),
        "uphill": Axis("slope_deg", 0, 40),
        "downhill": Axis("slope_deg", 0, -40),
        "friction": Axis("friction", friction, 0.01),
        "stairs": Axis("stairs_m", 0, 0.3),
    }


def failures_in(robot, worlds, episodes, seed, jobs) -> pd.Series:
    """By world, under a robot's default requirement."""
    report = robust_gym.sweep(
        robot.policy,
        robot,
        worlds=worlds,
        episodes=episodes,
        seed=seed,
        n_jobs=jobs,
        progress=False,
    )
    rows, required = report.episodes, robot.simulator(Options()).requirements
    passed = met_in(rows, parse(required)).all(axis=1)
    return (~passed).groupby(rows["world"]).sum()


def measure(robot, jobs) -> pd.DataFrame:
    """A row for each set of episodes. No two sets along one axis share a seed."""
    nominal = failures_in(robot, {"nominal": {}}, NOMINAL_EPISODES, 0, jobs)["nominal"]
    with set_up(robot.policy, robot, None, Criterion.read(), 0, Options(n_jobs=jobs)) as setup:
        usual = Sample(Study(setup, setup.only_player(), Stage.CERTIFICATE), setup.space)
        usual.grow(USUAL_EPISODES)
    rows = [
        ("nominal", 0.0, None, nominal, NOMINAL_EPISODES),
        ("usual", None, None, usual.rate.failures, USUAL_EPISODES),
    ]
    mass_kg = float(robot.compiled.model.body_mass[robot.compiled.bodies].sum())
    friction = robot.parameters.knobs["friction"].nominal
    axes = axes_for(mass_kg, friction)
    if robot.description.task.kind != "velocity":
        del axes["stairs"]
    rows += along(robot, axes, nominal, jobs)
    return pd.DataFrame(rows, columns=COLUMNS).assign(mass_kg=mass_kg, friction=friction)


def along(robot, axes, nominal, jobs) -> list[tuple]:
    """`nominal` is the number of episodes that failed with nothing shifted."""
    rows, edges = [], {name: Edge() for name in axes}
    for edge in edges.values():
        edge.note(0, nominal, NOMINAL_EPISODES)
    for round_ in range(1, ROUNDS + 1):
        levels = {name: round(edge.next_level(), 4) for name, edge in edges.items()}
        values = {name: axis.value(levels[name]) for name, axis in axes.items()}
        worlds = {name: {axis.parameter: values[name]} for name, axis in axes.items()}
        failures = failures_in(robot, worlds, EPISODES_IN_A_ROUND, 1000 * round_, jobs)
        for name, edge in edges.items():
            edge.note(levels[name], failures[name], EPISODES_IN_A_ROUND)
            rows.append((name, levels[name], values[name], failures[name], EPISODES_IN_A_ROUND))
    return rows
