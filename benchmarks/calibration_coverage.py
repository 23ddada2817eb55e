"""How often `calibrate` is fooled by a machine that is not as stated, and trusts one that is.

A fit is fooled if it is trusted and any one of its 11 ranges leaves out the truth.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import robust_gym
from tests.calibration.leg import KINDS, LOG_DT, Leg, drawn

RIGHT, SECONDS = "right model", 12

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--logs", type=int, default=100, help="of wrong models, and of right ones")
parser.add_argument("--seed", type=int, default=1000, help="the first; the tests use those from 0")
args = parser.parse_args()


def judge(model: Path, seed: int, kind: str) -> dict[str, object]:
    leg = drawn(seed, None if kind == RIGHT else kind)
    targets = robust_gym.excite(model, seconds=SECONDS, rate=1 / LOG_DT, seed=seed)
    try:
        fit = robust_gym.calibrate(model, leg.log(targets, seed=seed))
    except ValueError as error:
        print(f"{kind}, seed {seed}, is refused: {error}")
        return {"kind": kind, "trusted": False, "fooled": False}
    if fit.problem:
        return {"kind": kind, "trusted": False, "fooled": False}
    table = fit.table.set_index("parameter").assign(truth=leg.params)
    missed = table.query("not low <= truth <= high")
    if len(missed):
        print(f"{kind}, seed {seed}, misses {', '.join(missed.index)}")
    return {
        "kind": kind,
        "trusted": True,
        "fooled": len(missed) > 0,
        "determined": table.determined.mean(),
        "friction_width": (table.high - table.low).filter(like="friction").median(),
    }


with tempfile.TemporaryDirectory() as folder:
    model = Path(folder, "leg.xml")
    model.write_text(Leg().xml())
    seeds = range(args.seed, args.seed + args.logs)
    rows = [judge(model, seed, KINDS[seed % len(KINDS)]) for seed in seeds]
    rows += [judge(model, seed, RIGHT) for seed in seeds]
summary = (
    pd.DataFrame(rows)
    .groupby("kind", sort=False)
    .agg(
        logs=("trusted", "size"),
        trusted=("trusted", "sum"),
        fooled=("fooled", "sum"),
        share_determined=("determined", "mean"),
        friction_width_nm=("friction_width", "median"),
    )
)
print(summary.round(2).to_string())
