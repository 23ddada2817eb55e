"""Make one figure, with its table. Finished runs are kept, and figures share them."""

import argparse
from pathlib import Path

from examples.papers import continuous, orbit, regret, rfltv
from examples.papers.output import Options

FIGURES = (
    rfltv.FIGURES
    | orbit.FIGURES
    | continuous.FIGURES
    | {"regret": regret.figure, "neural-regret": regret.neural_figure}
)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m examples.papers", description=__doc__)
    parser.add_argument("figure", choices=FIGURES)
    size = parser.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="seconds, to see that it works")
    size.add_argument("--full", action="store_true", help="the paper's whole grid and seeds")
    parser.add_argument("--jobs", type=int, default=1, help="processes; -1 for one per core")
    parser.add_argument("--output", type=Path, default=Path("runs/papers"), help="a folder")
    options = Options(**vars(parser.parse_args(arguments)))
    FIGURES[options.figure](options)


if __name__ == "__main__":
    main()
