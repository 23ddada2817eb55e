"""Knowing stored episodes for a policy's own, by playing some of them again."""

import json
from collections.abc import Mapping, Sequence

from robust_gym.core.run_folder import RunFolder
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.play.players import Player
from robust_gym.evaluation.simulator import Row, Trial

MOST_REPLAYED = 64  # episodes of each policy


def spread(indices: Sequence[int]) -> list[int]:
    """All of them, or as many as are replayed, evenly from the first to the last."""
    if len(indices) <= MOST_REPLAYED:
        return list(indices)
    return [indices[i * (len(indices) - 1) // (MOST_REPLAYED - 1)] for i in range(MOST_REPLAYED)]


def check_replay(
    folder: RunFolder,
    evaluator: Evaluator,
    player: Player,
    trials: Sequence[Trial],
    stored: Mapping[int, Row],
) -> None:
    """Play the first episode of these trials again, and refuse if one differs from its row."""
    for index, row in evaluator.first_rows(player, trials, list(stored)).items():
        again = {key: row.get(key) for key in stored[index]}  # older formats kept less
        if json.dumps(again) != json.dumps(stored[index]):
            raise folder.refusal(
                f"other policies or another env: a stored episode of {player.name!r} now plays "
                "otherwise"
            )
