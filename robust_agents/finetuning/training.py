"""Training in rounds. Each ends in a checkpoint that is scored, and from which a run can resume."""

import copy
import math
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch as th
from tqdm.auto import tqdm

from robust_agents.finetuning.exploring import Boltzmann, Exploration, Gaussian
from robust_agents.finetuning.lanes import Lanes, draw_start
from robust_agents.finetuning.learner import PPOLearner
from robust_agents.finetuning.network import TorchNetwork
from robust_agents.finetuning.originals import playable
from robust_agents.finetuning.rollouts import Collector, Rollout
from robust_agents.finetuning.scoring import Score, score
from robust_gym.analysis.study import Setup
from robust_gym.core.files import replacing
from robust_gym.core.run_folder import RunFolder
from robust_gym.evaluation.play.players import Player

STATE, STATE_FORMAT = "state.pt", 2
ROUNDS, STEPS_IN_AN_UPDATE = 6, 4096
CRITIC_ALONE, MOST_CRITIC_ALONE = 0.2, 60_000  # a share of the steps, and a count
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
        lanes: Lanes,
        network: TorchNetwork,
        original: Score,
        plan: RepairSettings,
    ) -> None:
        self._setup, self._lanes, self._original, self._plan = setup, lanes, original, plan
        self._network = network
        self._steps = STEPS_IN_AN_UPDATE // lanes.count
        self._updates = math.ceil(plan.total_timesteps / STEPS_IN_AN_UPDATE)
        first = self._collector(0).collect(self._act_plainly, 4 * self._steps)
        tuning = lanes.tuning
        self._noise: Exploration = (
            Gaussian(tuning.noise, tuning.last_noise)
            if len(tuning.noise)
            else Boltzmann(first.outputs.flatten(0, 1))
        )
        with th.random.fork_rng(devices=[]):
            th.manual_seed(setup.seed)
            self._learner = PPOLearner(network, self._noise, tuning, first)
        self.progress = Progress()

    def _collector(self, round_: int) -> Collector:
        """Each round starts afresh from the seed, so a run that resumes is the same run."""
        rng = np.random.default_rng([self._setup.seed, 1000 + round_])
        draw = partial(draw_start, self._setup.space, rng)
        return Collector(self._lanes, draw, self._setup.criterion)

    def _act_plainly(self, observations: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
        outputs = self._network(observations)
        return outputs, outputs if len(self._lanes.tuning.noise) else outputs.argmax(dim=1)

    def run(self, folder: RunFolder, settings: dict[str, Any], bar: tqdm) -> None:
        if folder.resume(settings):
            self._resume(folder, settings)
        rounds = np.array_split(np.arange(self._updates), min(ROUNDS, self._updates))
        done = len(self.progress.checkpoints)
        bar.reset(self._updates * STEPS_IN_AN_UPDATE)
        bar.update(sum(map(len, rounds[:done])) * STEPS_IN_AN_UPDATE)
        for round_ in range(done, len(rounds)):
            self._train(round_, rounds[round_].tolist(), bar)
            found = self._keep_if_best(timesteps=(int(rounds[round_][-1]) + 1) * STEPS_IN_AN_UPDATE)
            bar.set_postfix_str(
                f"{found.rate.share:.1%} fail, from {self._original.rate.share:.1%}"
            )
            self.save(folder)

    def _train(self, round_: int, updates: list[int], bar: tqdm) -> None:
        collector = self._collector(round_ + 1)
        seed = np.random.SeedSequence([self._setup.seed, round_]).generate_state(1)[0]
        generator = th.Generator().manual_seed(int(seed))
        alone = min(CRITIC_ALONE * self._updates, MOST_CRITIC_ALONE / STEPS_IN_AN_UPDATE)

        def act(observations: th.Tensor) -> tuple[th.Tensor, th.Tensor]:
            outputs = self._network(observations)
            return outputs, self._noise.sample(outputs, generator)

        for update in updates:
            left = 1 - update / self._updates
            self._noise.fade(left)
            rollout: Rollout = collector.collect(act, self._steps)
            self._learner.update(rollout, generator, update < alone, left)
            bar.update(STEPS_IN_AN_UPDATE)

    def _keep_if_best(self, timesteps: int) -> Score:
        """The latest within a standard error of the fewest failures, since it has learned most."""
        actor, progress = playable(self._learner.average), self.progress
        actor.fit("checkpoint", self._setup.evaluator.simulator.interface)
        found = score(self._setup, Player("checkpoint", 0, actor))
        drift = found.drift(self._original)
        row = {"timesteps": timesteps, "failure_rate": found.rate.share, **found.nominal}
        progress.checkpoints.append(row | {"drift": drift})
        if drift > 0.7 * self._plan.tolerance:
            self._learner.anchor *= TIGHTENING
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
        self._learner.restore(state["learner"])
        self.progress = Progress(state["checkpoints"], state["best"], state["fewest_failures"])


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Torch's threads spin as they wait, so one busy core would stall every small operation."""
    before = th.get_num_threads()
    th.set_num_threads(1)
    try:
        yield
    finally:
        th.set_num_threads(before)
