"""Give a user back their own policy, with fewer failures."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from tqdm.auto import tqdm

from robust_agents.repairs import side_effects
from robust_agents.repairs.gym_lanes import GymLanes
from robust_agents.repairs.lanes import Lanes
from robust_agents.repairs.network import Network, UnreadableError
from robust_agents.repairs.originals import Original, recognize
from robust_agents.repairs.scoring import Score, score
from robust_agents.repairs.training import Plan, Trainer, torch_threads
from robust_gym._checks import COUNT, NON_NEGATIVE, Range
from robust_gym._files import PathLike, locked
from robust_gym._sources import written_as
from robust_gym.analysis import words
from robust_gym.analysis.baseline import settle_the_threshold
from robust_gym.analysis.budget import MOST_NOMINAL
from robust_gym.analysis.compare import compare
from robust_gym.analysis.comparison import Comparison
from robust_gym.analysis.criterion import Criterion
from robust_gym.analysis.study import Setup, set_up
from robust_gym.evaluation.players import Player, list_players
from robust_gym.evaluation.requirements import Require
from robust_gym.evaluation.simulator import EnvSource, Options, Simulated
from robust_gym.parameters.spans import Ranges

UNFINISHED, PAGE = "unfinished-repair", "compare.html"
TIMESTEPS = Range(1, 10**10, integer=True)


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
        checkpoints: Each one's failure rate and nominal behaviour, by which one was chosen.
    """

    improved: bool
    reason: str
    policy: Any = None
    path: Path | None = None
    comparison: Comparison | None = None
    nominal: pd.DataFrame = field(default_factory=pd.DataFrame)
    checkpoints: pd.DataFrame = field(default_factory=pd.DataFrame)

    def __repr__(self) -> str:
        reason = words.paragraph([self.reason])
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
    seeks_the_edge: bool = True,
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
        episodes: The budget of the comparison, for each policy.
        seeks_the_edge: Train more often in the worlds where an episode may go either way.
        n_jobs: How many cores to use; -1 for all.
        max_episode_steps: As for `sweep`, and so is `info_keys`.
        overwrite: Start afresh, and replace an earlier repair's files.
    """
    plan = Plan(
        TIMESTEPS.check("total_timesteps", total_timesteps),
        NON_NEGATIVE.check("tolerance", tolerance),
        bool(seeks_the_edge),
    )
    episodes, original = COUNT.check("episodes", episodes), recognize(policy)
    folder, options = Path(output), Options(True, n_jobs, info_keys, max_episode_steps)
    _check_output(folder, original, overwrite)
    with set_up(
        {"old": original.policy}, env, ranges, Criterion.read(require), seed, options
    ) as setup:
        setup.space.check_holds_nominal()
        network = _read(original, setup)
        if setup.criterion.threshold is None:
            setup, _, _ = settle_the_threshold(setup, MOST_NOMINAL)
        before = score(setup, setup.only_player())
        if before.failures in (0, before.rate.episodes):
            return Repaired(False, _on_no_edge(before))
        with locked(folder):
            if overwrite:
                _clear(folder, original)
            with tqdm(desc="Repairing", unit="step", unit_scale=True, disable=not progress) as bar:
                trainer = _train(setup, env, network, before, plan, folder, bar)
            checkpoints = pd.DataFrame(trainer.progress.checkpoints)
            if trainer.progress.best is None:
                found = Repaired(False, _on_drift(plan), checkpoints=checkpoints)
            else:
                network.load_state_dict(trainer.progress.best)
                found = _judge(
                    setup, env, ranges, original, network, folder, episodes, progress, checkpoints
                )
            shutil.rmtree(folder / UNFINISHED)
    return found


def _files(folder: Path, original: Original) -> list[Path]:
    return [
        folder / f"policy{original.suffix}",
        folder / PAGE,
        (folder / PAGE).with_suffix(".json"),
    ]


def _check_output(folder: Path, original: Original, overwrite: bool) -> None:
    path, *pages = _files(folder, original)
    if original.file and path.exists() and path.samefile(original.file):
        raise ValueError(
            f"{path} is the policy to repair, and is never changed. Choose another output."
        )
    ours = pages if (folder / UNFINISHED).exists() else []  # it was stopped at its last step
    for each in (path, *pages):
        if each.exists() and each not in ours and not overwrite:
            raise FileExistsError(f"{each} exists. Choose another folder, or overwrite it.")


def _clear(folder: Path, original: Original) -> None:
    """So that no earlier policy is left beside a comparison that is not its own."""
    shutil.rmtree(folder / UNFINISHED, ignore_errors=True)
    for path in _files(folder, original):
        path.unlink(missing_ok=True)


def _read(original: Original, setup: Setup) -> Network:
    simulator = setup.evaluator.simulator
    try:
        return original.read(simulator.interface)
    except UnreadableError as error:
        ranges = ", ".join(
            f"{k} {low:g} to {high:g}" for k, (low, high) in setup.space.ranges.items()
        )
        raise UnreadableError(
            f"{error}. Train it again with its own trainer, over: {ranges}."
        ) from None


def _on_no_edge(before: Score) -> str:
    count = before.rate.episodes
    if before.failures:
        return (
            f"All {count} episodes over these ranges failed, so there is no success to build on. "
            "Narrow the ranges, or see whether the policy works at all."
        )
    return f"None of {count} episodes over these ranges failed, so there is nothing to repair."


def _on_drift(plan: Plan) -> str:
    return (
        f"No checkpoint kept its nominal behaviour within {words.percent(plan.tolerance)} of the "
        "original's, so no policy was written. Narrow the ranges, or raise tolerance."
    )


def _open_lanes(setup: Setup, env: EnvSource, cores: int) -> Lanes:
    options = setup.evaluator.options
    if not isinstance(env, Simulated):
        return GymLanes(env, options, cores)
    from robust_agents.repairs.robot_lanes import RobotLanes
    from robust_gym.robots import Robot

    if not isinstance(env, Robot):
        raise ValueError(f"env must be a robot or a Gymnasium env to train in, got {env!r}")
    return RobotLanes(env, setup.space, options.max_episode_steps, cores)


def _train(
    setup: Setup,
    env: EnvSource,
    network: Network,
    before: Score,
    plan: Plan,
    folder: Path,
    bar: tqdm,
) -> Trainer:
    """The original's score stands for the env too: if that has changed, so has the score."""
    settings = {
        **plan._asdict(),
        "seed": setup.seed,
        "ranges": json.dumps(setup.space.ranges),
        "require": json.dumps(setup.criterion.to_dict()),
        "policy": hashlib.sha256(network.as_onnx()).hexdigest(),
        "env": json.dumps(before),
    }
    cores, state = (
        joblib.effective_n_jobs(setup.evaluator.options.n_jobs),
        folder / UNFINISHED / "state.pt",
    )
    with torch_threads(cores), closing(_open_lanes(setup, env, cores)) as lanes:
        trainer = Trainer(setup, lanes, network, before, plan)
        if state.exists():
            trainer.resume(state, settings)
        trainer.run(bar, after_a_round=lambda: trainer.save(state, settings))
    return trainer


def _judge(
    setup: Setup,
    env: EnvSource,
    ranges: Ranges,
    original: Original,
    network: Network,
    folder: Path,
    episodes: int,
    progress: bool,
    checkpoints: pd.DataFrame,
) -> Repaired:
    """What is compared is the very file that the user will get."""
    path = _files(folder, original)[0]
    original.write(network, draft := folder / UNFINISHED / path.name)
    candidate, options = written_as(original.load(draft), path), setup.evaluator.options
    new: Player = list_players({"new": candidate}, deterministic=True)[0]
    new.actor.fit(new.name, setup.evaluator.simulator.interface)
    nominal = side_effects.nominal_means(setup, setup.only_player(), new)
    unseen = side_effects.on_unseen_shifts(setup, setup.only_player(), new)
    change = compare(
        original.policy,
        candidate,
        env,
        ranges,
        require=[str(rule) for rule in setup.criterion.rules],
        episodes=episodes,
        output=folder / PAGE,
        seed=setup.seed,
        n_jobs=options.n_jobs,
        max_episode_steps=options.max_episode_steps,
        info_keys=options.info_keys,
        overwrite=True,
        progress=progress,
        extras=[side_effects.on_nominal(nominal), unseen],
    )
    if change.high >= 0:
        reason = "The failure rate was not shown to be lower, so no policy was written."
        return Repaired(False, reason, None, None, change, nominal, checkpoints)
    draft.replace(path)
    reason = f"The failure rate is lower, so the repaired policy is in {path}."
    return Repaired(True, reason, original.load(path), path, change, nominal, checkpoints)
