"""What a repair changed besides the failures that it was after."""

import pandas as pd

from robust_gym.analysis import phrases
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.screen import Block, Table
from robust_gym.analysis.sequential import Paired
from robust_gym.analysis.space import Space
from robust_gym.analysis.study import Setup, Stage, Study
from robust_gym.evaluation.play.players import Player
from robust_gym.parameters.spans import read_ranges

NOMINAL_EPISODES, UNSEEN_WORLDS, CONFIDENCE = 64, 256, 0.95


def nominal_means(setup: Setup, old: Player, new: Player) -> pd.DataFrame:
    """`column, old, new`, on fresh seeds."""
    means = {}
    for player in old, new:
        study = Study(setup, player, Stage.SIDE_EFFECTS)
        seed = study.fresh_seeds(NOMINAL_EPISODES).start
        rows = pd.DataFrame(study.play([setup.space.nominal], [seed], NOMINAL_EPISODES))
        means[player.name] = rows[list(setup.evaluator.simulator.compared)].mean(skipna=False)
    return pd.DataFrame(means).rename_axis("column").reset_index()


def on_nominal(means: pd.DataFrame) -> Block:
    rows = [
        [
            column,
            phrases.number(old),
            phrases.number(new),
            f"{(new - old) / abs(old):+.1%}" if abs(old) > 0 else "-",
        ]
        for column, old, new in means.itertuples(index=False)
    ]
    sentence = f"These are means over {NOMINAL_EPISODES} fresh episodes with nothing shifted."
    table = Table(["Column", "Old", "New", "Change"], rows)
    return Block("nominal", "In the nominal world", [sentence], table)


def on_unseen_shifts(setup: Setup, old: Player, new: Player) -> Block:
    """The usual ranges of the parameters that the repair did not train on, all at once."""
    simulator, heading = setup.evaluator.simulator, "Under shifts that it did not train on"
    trained = {name.partition(":")[0] for name in setup.space.nominal}
    try:
        usual = {k: ends for k, ends in simulator.usual_ranges().items() if k not in trained}
    except ValueError as error:
        return Block("unseen", heading, [f"These were not played. {error}"])
    if not usual:
        return Block("unseen", heading, ["It trained on every parameter that has a usual range."])
    space, failed = Space(read_ranges(simulator, usual)), []
    for player in old, new:
        study = Study(setup._replace(space=space), player, Stage.UNSEEN)
        drawn = space.draw(study.rng.random((UNSEEN_WORLDS, len(space))))
        worlds = [setup.space.nominal | dict(world) for world in drawn]
        failed.append(study.fails(worlds, study.fresh_seeds(len(worlds))))
    paired, (before, after) = Paired.of(*failed), map(Rate.of, failed)
    sentences = [
        f"Over the usual ranges of {phrases.few(usual, 'and')}, the old policy failed "
        f"{before.failures} of {before.episodes} episodes, and the new one {after.failures}.",
        f"That is a change of {phrases.points(paired.difference)} points "
        f"({phrases.interval(*paired.interval(CONFIDENCE))}).",
    ]
    return Block("unseen", heading, sentences)
