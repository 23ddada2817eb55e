"""Give a user back their own policy, with fewer failures."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from tqdm.auto import tqdm

from robust_agents.finetuning import side_effects
from robust_agents.finetuning.gym_lanes import GymLanes
from robust_agents.finetuning.network import TorchNetwork, UnreadableError
from robust_agents.finetuning.originals import Original, recognize
from robust_agents.finetuning.scoring import Score, score
from robust_agents.finetuning.training import RepairSettings, Trainer, one_torch_thread
from robust_agents.finetuning.tuner import RepairEnv
from robust_gym.analysis import phrases
from robust_gym.analysis.compare.comparison import Comparison, Extras
from robust_gym.analysis.compare.run import FEWEST_PAIRS, compare
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.methods.baseline import settle_the_threshold
from robust_gym.analysis.retraining import RangesToRetrain
from robust_gym.analysis.study import Setup, set_up
from robust_gym.core.checks import NON_NEGATIVE, Range
from robust_gym.core.files import PathLike
from robust_gym.core.run_folder import RunFolder, run_folder
from robust_gym.evaluation.play.players import list_players
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options, Simulated
from robust_gym.parameters.spans import Ranges

TIMESTEPS, EPISODES = Range(1, 10**10, integer=True), Range(FEWEST_PAIRS, integer=True)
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


def repair(
    policy: object,
    env: EnvSource,
    ranges: Ranges = None,
    require: Require = None,
    total_timesteps: int = 2_000_000,
    output: PathLike = "out",
    seed: int = 0,
    *,
    tolerance: float = 0.15,
    episodes: int = 1400,
    n_jobs: int = -1,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
    overwrite: bool = False,
    progress: bool = True,
) -> Repaired:
    """Go on training a policy where it fails, and compare it with the original on fresh worlds.

    Args:
        policy: A feed-forward ONNX file, an SB3 zip, or either one loaded. It is never changed.
        env: A robot, an id or a function that makes an env.
        ranges: `(low, high)` around nominal for each parameter or pattern; the usual by default.
        require: What each episode must meet. By default, a robot's own; or else `audit`'s default
            threshold on the return.
        total_timesteps: To train for.
        output: A folder for `policy.onnx` or `policy.zip`, and `compare.html`. An interrupted
            repair resumes from it.
        seed: For the training, and for the worlds that score it.
        tolerance: The share by which a checkpoint's nominal return may fall, and a robot's `shake`
            and `power_w` may rise.
        episodes: The most that the comparison plays, for each policy.
        n_jobs: How many cores to use; -1 for all.
        max_episode_steps: As for `sweep`, and so is `info_keys`.
        overwrite: Start afresh, and replace an earlier repair's files.
    """
    plan = RepairSettings(
        TIMESTEPS.check("total_timesteps", total_timesteps),
        NON_NEGATIVE.check("tolerance", tolerance),
    )
    episodes, original = EPISODES.check("episodes", episodes), recognize(policy)
    criterion = Criterion.read(require)
    options = Options(n_jobs=n_jobs, info_keys=info_keys, max_episode_steps=max_episode_steps)
    path = Path(output, original.result)
    inputs = [original.file] if original.file else []
    if path.is_file() and original.is_in(path):
        inputs.append(path)
    with (
        run_folder(output, "repair", overwrite, inputs) as folder,
        set_up({"old": original.policy}, env, ranges, criterion, seed, options) as setup,
    ):
        folder.claim(original.result, PAGE, DATA, *folder.earlier(), drop=True)
        setup.space.check_holds_nominal()
        setup.check_budget(2 * episodes)
        network = _read(original, setup)
        setup = settle_the_threshold(setup).setup
        before = score(setup, setup.only_player())
        if before.failures in (0, before.rate.episodes):
            return Repaired(False, _on_no_edge(before))
        with tqdm(desc="Repairing", unit="step", unit_scale=True, disable=not progress) as bar:
            trained = _train(setup, env, network, before, plan, folder, bar).progress
        if trained.best is None:
            found = Repaired(False, _on_drift(plan))
        else:
            network.load_state_dict(trained.best)
            found = _judge(setup, env, original, network, folder, episodes, progress)
    repaired = original.load(path, known_as=path) if found.improved else None
    return replace(found, policy=repaired, checkpoints=pd.DataFrame(trained.checkpoints))


def _read(original: Original, setup: Setup) -> TorchNetwork:
    simulator = setup.evaluator.simulator
    try:
        return original.read(simulator.interface)
    except UnreadableError as error:
        ranges = RangesToRetrain.of(simulator, setup.space.spans).as_text()
        raise UnreadableError(
            f"{error}. To train it again with its own trainer, use these ranges:\n{ranges}"
        ) from None


def _on_no_edge(before: Score) -> str:
    count = before.rate.episodes
    if before.failures:
        return (
            f"All {count} episodes over these ranges failed, so there is no success to build on. "
            "Narrow the ranges, or see whether the policy works at all."
        )
    return f"None of {count} episodes over these ranges failed, so there is nothing to repair."


def _on_drift(plan: RepairSettings) -> str:
    return (
        f"No checkpoint kept its nominal behaviour within {phrases.percent(plan.tolerance)} of the "
        "original's, so no policy was written. Narrow the ranges, or raise tolerance."
    )


def _open_lanes(setup: Setup, env: EnvSource, cores: int) -> RepairEnv:
    if not isinstance(env, Simulated):
        return GymLanes(env, setup, cores)
    from robust_agents.finetuning.robot_lanes import RobotLanes
    from robust_gym.robots import Robot

    if not isinstance(env, Robot):
        raise ValueError(f"env must be a robot or a Gymnasium env to train in, got {env!r}")
    if env.wired_for(setup.only_player().actor) is not env:
        raise ValueError(
            f"The policy's own files wire it otherwise than the robot {env.name!r} is wired. Load "
            "the robot from those files."
        )
    return RobotLanes(env, setup, cores)


def _train(
    setup: Setup,
    env: EnvSource,
    network: TorchNetwork,
    before: Score,
    plan: RepairSettings,
    folder: RunFolder,
    bar: tqdm,
) -> Trainer:
    """The original's episodes stand for the env: if that has changed, so have they."""
    settings = {
        **plan._asdict(),
        "seed": setup.seed,
        "ranges": json.dumps([setup.space.ranges, setup.space.nominal]),
        "require": json.dumps(setup.criterion.to_dict()),
        "policy": hashlib.sha256(network.as_onnx()).hexdigest(),
        "env": before.checksum,
    }
    cores = joblib.effective_n_jobs(setup.evaluator.options.n_jobs)
    with one_torch_thread(), closing(_open_lanes(setup, env, cores)) as lanes:
        trainer = Trainer(setup, lanes, network, before, plan)
        trainer.run(folder, settings, bar)
    return trainer


def _fails_less(change: Comparison) -> bool:
    return change.high < 0


def _judge(
    setup: Setup,
    env: EnvSource,
    original: Original,
    network: TorchNetwork,
    folder: RunFolder,
    episodes: int,
    progress: bool,
) -> Repaired:
    """Compare the file that the user would get. It stays a draft only if it fails less."""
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
        margin=0,
        output=folder.drafts / PAGE,
        seed=setup.seed,
        n_jobs=options.n_jobs,
        max_episode_steps=options.max_episode_steps,
        info_keys=options.info_keys,
        progress=progress,
        extras=Extras(blocks, keeps_the_new=_fails_less, file=str(path)),
    )
    if not _fails_less(change):
        draft.unlink()
        reason = "The failure rate was not shown to be lower, so no policy was written."
        return Repaired(False, reason, comparison=change, nominal=nominal)
    reason = f"The failure rate is lower, so the repaired policy is in {path}."
    return Repaired(True, reason, path=path, comparison=change, nominal=nominal)
