"""The end of a repair: the file that the user would get, against the original on fresh worlds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from robust_agents.finetuning import side_effects
from robust_agents.finetuning.network import TorchNetwork
from robust_agents.finetuning.originals import Original
from robust_gym.analysis import phrases
from robust_gym.analysis.compare.comparison import Comparison, Extras
from robust_gym.analysis.compare.run import compare
from robust_gym.analysis.study import Setup
from robust_gym.core.run_folder import RunFolder
from robust_gym.evaluation.play.players import list_players
from robust_gym.evaluation.simulator import EnvSource

PAGE, DATA = "compare.html", "compare.json"


@dataclass(frozen=True, repr=False)
class Repaired:
    """What `repair` made.

    Attributes:
        improved: Whether the failure rate was shown to be lower, on fresh worlds.
        reason: A sentence on why, or why not.
        policy: The repaired policy, of the kind that was handed in. None unless `improved`.
        path: Its file. None unless `improved`.
        comparison: Against the original. None if there was nothing to compare.
        nominal: `column, old, new`: the means in the nominal world, on fresh seeds.
        checkpoints: A row for each checkpoint: `timesteps`, `failure_rate`, its nominal means, and
            its `drift` from the original's. One of them was chosen by these figures.
    """

    improved: bool
    reason: str
    policy: Any = None
    path: Path | None = None
    comparison: Comparison | None = None
    nominal: pd.DataFrame = field(default_factory=pd.DataFrame)
    checkpoints: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        reason = phrases.paragraph([self.reason])
        return reason if self.comparison is None else f"{self.comparison}\n\n{reason}"


def _fails_less(change: Comparison) -> bool:
    return change.high < 0


def judge(
    setup: Setup,
    env: EnvSource,
    original: Original,
    network: TorchNetwork,
    folder: RunFolder,
    episodes: int,
    progress: bool,
) -> Repaired:
    """Drafts the page, and the policy if it is shown to fail less."""
    draft, path = folder.drafts / original.result, folder.path / original.result
    original.write(network, draft)
    candidate, options = original.load(draft, known_as=path), setup.evaluator.options
    old, (new,) = setup.only_player(), list_players({"new": candidate}, deterministic=True)
    new.actor.fit(new.name, setup.evaluator.simulator.interface)
    nominal = side_effects.nominal_means(setup, old, new)
    blocks = side_effects.on_nominal(nominal), side_effects.on_unseen_shifts(setup, old, new)
    change = compare(
        original.policy,
        candidate,
        env,
        setup.space.ranges,
        require=[str(rule) for rule in setup.criterion.rules],
        episodes=episodes,
        output=folder.drafts / PAGE,
        seed=setup.seed,
        n_jobs=options.n_jobs,
        max_episode_steps=options.max_episode_steps,
        info_keys=options.info_keys,
        progress=progress,
        extras=Extras(blocks, keeps_the_new=_fails_less),
    )
    if not _fails_less(change):
        draft.unlink()
        reason = "The failure rate was not shown to be lower, so no policy was written."
        return Repaired(False, reason, comparison=change, nominal=nominal)
    reason = f"The failure rate is lower, so the repaired policy is in {path}."
    return Repaired(True, reason, path=path, comparison=change, nominal=nominal)
