"""The README's film: unitree_rl_lab's G1 from one seed, in the nominal world and in another."""

import argparse
import json
from pathlib import Path

from benchmarks.public.catalogue import CATALOGUE
from robust_gym.core.files import write_bytes
from robust_gym.evaluation.play import film
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.simulator import Options

MOST_FRAMES = 50


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.public.film", description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("world", type=json.loads, help='such as {"latency_ms": 60}')
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--output", type=Path, default=Path("film.webp"))
    args = parser.parse_args()
    robot = CATALOGUE["rl_lab-g1"].load(args.checkouts.resolve())
    with Evaluator(robot.policy, robot, Options()) as evaluator:
        simulator, actor = evaluator.simulator, evaluator.players[0].actor
        row = simulator.watch(actor, args.world, args.seed).row
        cut = film.cut(0, row["length"], simulator.steps_per_second, MOST_FRAMES)
        nominal, shifted = (
            simulator.watch(actor, world, args.seed, set(cut.steps)) for world in ({}, args.world)
        )
    title = ", ".join(f"{name} = {value}" for name, value in args.world.items())
    takes = film.Take("nominal", nominal), film.Take(title, shifted, fails=row["fell"])
    write_bytes(args.output, film.as_animation(film.side_by_side(takes, cut.steps), cut, "WEBP"))


if __name__ == "__main__":
    main()
