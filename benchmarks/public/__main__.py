"""Audit the public policies in a folder of their makers' checkouts, and print their tables."""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks.public.catalogue import CATALOGUE, COMMITS
from benchmarks.public.measuring import measure
from benchmarks.public.table import tables
from robust_gym.core.files import write_text

PUBLISHED = Path(__file__).parents[2] / "docs" / "figures" / "public.csv"


def audited(name, checkouts, output, jobs):
    """A policy that an earlier run finished is not played again."""
    if not (path := output / f"{name}.csv").exists():
        print(f"Auditing {name}")
        rows = measure(CATALOGUE[name].load(checkouts.resolve()), jobs)
        write_text(path, rows.to_csv(index=False, float_format="%.6g"))
    return pd.read_csv(path).assign(policy=name)


def main(arguments=None):
    clones = "\n".join(f"  github.com/{name} at {commit}" for name, commit in COMMITS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks.public",
        description=__doc__,
        epilog=f"The checkouts, each in a folder of its repository's name:\n{clones}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("checkouts", type=Path, nargs="?", help="without it, the published tables")
    parser.add_argument("--only", nargs="+", choices=CATALOGUE, default=list(CATALOGUE))
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--output", type=Path, default=Path("runs/public"))
    args = parser.parse_args(arguments)
    if args.checkouts is None:
        episodes = pd.read_csv(PUBLISHED)
    else:
        found = [audited(name, args.checkouts, args.output, args.jobs) for name in args.only]
        episodes = pd.concat(found)
        write_text(args.output / PUBLISHED.name, episodes.to_csv(index=False))
    print(*tables(episodes), sep="\n")


if __name__ == "__main__":
    main()
