"""Training in rounds. Each ends in a checkpoint that is scored, and from which a run can resume."""

import copy
import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np
import torch as th
from tqdm.auto import tqdm

from robust_agents.finetuning import tuner
from robust_agents.finetuning.network import TorchNetwork
from robust_agents.finetuning.originals import playable
from robust_agents.finetuning.scoring import Score, score
from robust_gym.analysis.study import Setup
from robust_gym.core.files import replacing
from robust_gym.core.run_folder import RunFolder
from robust_gym.core.seeding import seeded_globals
from robust_gym.evaluation.play.players import Player

STATE, STATE_FORMAT = "state.pt", 3
ROUNDS = 6
TIGHTENING = 3  # of the anchor, after a checkpoint that has drifted too far


class RepairSettings(NamedTuple):
    """What a run must share with the one that it resumes."""

    total_timesteps: int
    tolerance: float


@dataclass
class Progress:
    """`checkpoints` has a row for each round, and `best` the weights that are kept so far."""

    checkpoints: list[dict[str, float]] = field(default_factory=list)
    best: dict[str, th.Tensor] | None = None
    fewest_failures: float = math.inf


class Trainer:
    def __init__(
        self,
        setup: Setup,
        lanes: tuner.RepairEnv,
        network: TorchNetwork,
        original: Score,
        plan: RepairSettings,
    ) -> None:
        self._setup, self._original, self._plan = setup, original, plan
        self._updates = math.ceil(plan.total_timesteps / tuner.STEPS_IN_AN_UPDATE)
        self._timesteps = self._updates * tuner.STEPS_IN_AN_UPDATE
        with seeded_globals(seed := self._seed(0)):
            self._learner = tuner.FineTuner(network, lanes, self._timesteps, seed)
        self.progress = Progress()

    def _seed(self, round_: int) -> int:
        """Each round starts afresh from its own, so a run that resumes is the same run."""
        return int(np.random.default_rng([self._setup.seed, 1000 + round_]).integers(2**31))

    def run(self, folder: RunFolder, settings: dict[str, Any], bar: tqdm) -> None:
        if folder.resume(settings):
            self._resume(folder, settings)
        rounds = np.array_split(np.arange(self._updates), min(ROUNDS, self._updates))
        bar.reset(self._timesteps)
        bar.update(self._learner.num_timesteps)
        for round_ in range(len(self.progress.checkpoints), len(rounds)):
            self._train(round_, len(rounds[round_]) * tuner.STEPS_IN_AN_UPDATE, bar)
            found = self._keep_if_best(self._learner.num_timesteps)
            bar.set_postfix_str(
                f"{found.rate.share:.1%} fail, from {self._original.rate.share:.1%}"
            )
            self.save(folder)

    def _train(self, round_: int, timesteps: int, bar: tqdm) -> None:
        def count_steps(*_: object) -> bool:
            bar.update(self._learner.n_envs)
            return True

        with seeded_globals(seed := self._seed(round_ + 1)):
            self._learner.set_random_seed(seed)
            self._learner.learn(timesteps, count_steps, reset_num_timesteps=False)

    def _keep_if_best(self, timesteps: int) -> Score:
        """The latest within a standard error of the fewest failures, since it has learned most."""
        actor, progress = playable(self._learner.average), self.progress
        actor.fit("checkpoint", self._setup.evaluator.simulator.interface)
        found = score(self._setup, Player("checkpoint", 0, actor))
        drift = found.drift(self._original)
        row = {"timesteps": timesteps, "failure_rate": found.rate.share, **found.nominal}
        progress.checkpoints.append(row | {"drift": drift})
        if drift > 0.7 * self._plan.tolerance:
            self._learner.ent_coef *= TIGHTENING
        error = math.sqrt(found.failures * (1 - found.rate.share))
        if drift <= self._plan.tolerance and found.failures - error <= progress.fewest_failures:
            progress.best = copy.deepcopy(self._learner.average.state_dict())
            progress.fewest_failures = min(found.failures, progress.fewest_failures)
        return found

    def save(self, folder: RunFolder) -> None:
        state = {"format_version": STATE_FORMAT, "learner": self._learner.state()}
        with replacing(folder.work / STATE) as scratch:
            th.save(state | asdict(self.progress), scratch)

    def _resume(self, folder: RunFolder, settings: dict[str, Any]) -> None:
        path = folder.work / STATE
        try:
            state = th.load(path, weights_only=True)
        except (pickle.UnpicklingError, EOFError, OSError, RuntimeError) as error:
            raise ValueError(f"{path} is damaged. Overwrite it, to start afresh.") from error
        if state["format_version"] > STATE_FORMAT:
            raise ValueError(f"{path} is from a later robust-gym. Upgrade to resume it.")
        folder.check_settings(state.get("settings", {}), settings)  # where format 1 has them
        self.progress = Progress(state["checkpoints"], state["best"], state["fewest_failures"])
        self._learner.restore(state["learner"], timesteps=state["checkpoints"][-1]["timesteps"])


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Torch's threads spin as they wait, so one busy core would stall every small operation."""
    before = th.get_num_threads()
    th.set_num_threads(1)
    try:
        yield
    finally:
        th.set_num_threads(before)
