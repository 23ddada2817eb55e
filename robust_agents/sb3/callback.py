"""Stress tests during training."""

import itertools
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields
from pathlib import Path
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback

from robust_agents.sb3.policy import Policy
from robust_gym.core.checks import COUNT, check_choice
from robust_gym.core.files import PathLike
from robust_gym.core.run_folder import run_folder
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.play.grid import Grid, Worlds
from robust_gym.evaluation.play.sweep import planned, sweep
from robust_gym.evaluation.report.report import Report
from robust_gym.evaluation.simulator import EnvSource, Options
from robust_gym.history import History, steps_in

_ONLY_FOR_RUNNING = ("output", "overwrite", "progress")
HELD_OUT_SEED = 1_000_000_000  # far from the episodes of a later sweep, which start at seed 0
MODEL, STATISTICS, WORST = "best_model.zip", "best_vecnormalize.pkl", "worst_case"


class RobustEvalCallback(BaseCallback):
    """Sweeps the model as it trains, and logs `robust/<parameter>=<level>` and `robust/worst_case`.

    It follows the training env's `VecNormalize`, `VecFrameStack` and `History`, and leaves the
    run's random numbers alone.

    A model kept by it was selected on `grid`, so score that model on other shifts.

    Args:
        env: An id, or a function that makes an env.
        grid: As for `sweep`.
        eval_freq: Calls of the callback between sweeps, as in SB3's `EvalCallback`.
        n_eval_episodes: Episodes in each world.
        best_model_save_path: A folder for `best_model.zip`, the model whose lowest mean return over
            the grid was highest, as `Policy.save` writes it, and for its `best_vecnormalize.pkl`.
            Files of those names that no such callback wrote need `overwrite=True`.
        verbose: 1 prints each new best.
        **sweep_kwargs: `sweep`'s `seed`, `deterministic`, `cross` and so on.

    Attributes:
        last_report: The latest sweep.
        best_worst_case: The highest worst case so far.
    """

    def __init__(
        self,
        env: EnvSource,
        grid: Grid | None = None,
        eval_freq: int = 10_000,
        n_eval_episodes: int = 10,
        best_model_save_path: PathLike | None = None,
        verbose: int = 0,
        **sweep_kwargs: Any,
    ) -> None:
        super().__init__(verbose)
        for name in sweep_kwargs:
            check_choice("sweep argument", name, sweep.__kwdefaults__ or ())
        if sweep_kwargs.get("output") is not None and not sweep_kwargs.get("overwrite"):
            raise ValueError(
                "Every sweep would write to output, and the second would find the first there. "
                "Pass overwrite=True to keep the latest, or save last_report yourself."
            )
        self.env, self.best_model_save_path = env, best_model_save_path
        self.eval_freq = COUNT.check("eval_freq", eval_freq)
        self._options: dict[str, Any] = {
            "episodes": COUNT.check("n_eval_episodes", n_eval_episodes),
            "seed": HELD_OUT_SEED,
            "progress": False,
            **sweep_kwargs,
        }
        # Fail now, and not after the first stretch of training.
        checked = {k: v for k, v in self._options.items() if k not in _ONLY_FOR_RUNNING}
        playing = {each.name: checked.pop(each.name, each.default) for each in fields(Options)}
        with planned(
            lambda observation: None, env, grid, options=Options(**playing), **checked
        ) as plan:
            self._worlds = plan.worlds
            self._interface = plan.evaluator.simulator.interface
        self._options["grid"] = self._worlds.levels or None
        if sweep_kwargs.get("worlds") is not None:
            self._options["worlds"] = {point.name: point.params for point in self._worlds.points}
        self._keys = _keys(self._worlds)
        self.last_report: Report | None = None
        self.best_worst_case = -math.inf

    def _init_callback(self) -> None:
        Evaluator(self._policy(), self.env).close()  # does the model fit the env?
        if self.best_model_save_path is not None:
            with self._drafts(self.best_model_save_path):  # may its files be written?
                pass

    @contextmanager
    def _drafts(self, path: PathLike) -> Iterator[Path]:
        names = [MODEL, STATISTICS] if self.model.get_vec_normalize_env() else [MODEL]
        with run_folder(path, "callback", bool(self._options.get("overwrite"))) as folder:
            folder.claim(*names, rebuild=True)
            yield folder.drafts

    def _policy(self) -> Policy:
        policy = Policy(self.model)
        if any(self.training_env.env_is_wrapped(History)):
            return Policy(
                self.model, history=steps_in(policy.observation_space, *self._interface[:2]) or 0
            )
        return policy

    def _on_step(self) -> bool:
        if self.n_calls % self.eval_freq:
            return True
        self.last_report = sweep(self._policy(), self.env, **self._options)
        means = self.last_report.summary()["mean"].fillna(-math.inf).tolist()  # where it diverged
        for key, mean in zip(self._keys, means, strict=True):
            # SB3's text tables cut long keys, and then refuse those that look alike.
            self.logger.record(f"robust/{key}", mean, ("stdout", "log") if len(key) > 30 else None)
        self.logger.record(f"robust/{WORST}", min(means))
        self.logger.record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        self.logger.dump(self.num_timesteps)
        if min(means) > self.best_worst_case:
            self.best_worst_case = min(means)
            self._keep()
        return True

    def _keep(self) -> None:
        if self.verbose:
            print(f"New best worst case: {self.best_worst_case:.4g}")
        if self.best_model_save_path is not None:
            with self._drafts(self.best_model_save_path) as drafts:
                self._policy().save(drafts / MODEL)
                if normalizer := self.model.get_vec_normalize_env():
                    normalizer.save(str(drafts / STATISTICS))


def _keys(worlds: Worlds) -> list[str]:
    """A different one for each world, with nothing that SB3's CSV would have to quote."""
    keys = {WORST: None}
    for point in worlds.points:
        moved = point.params if worlds.cross else {point.parameter: point.value}
        name = point.name or " ".join(f"{name}={level:.10g}" for name, level in moved.items())
        name = key = "".join(c if c.isprintable() and c not in ",\"'" else "_" for c in name)
        for number in itertools.count(2):
            if key not in keys:
                break
            key = f"{name} ({number})"
        keys[key] = None
    return list(keys)[1:]
