"""RL Zoo's own command line, with `--algo rfltv`. Zoo checks `--algo` before it loads plugins."""

import pkgutil
import sys
from pathlib import Path
from typing import Any

from robust_gym._extras import MissingExtraError, needs_extra

ALGO = "rfltv"
DEFAULTS = Path(__file__).with_name("rfltv.yml")
WIDTHS = (64, 128, 256)


def sample(trial: Any, n_actions: int, n_envs: int, additional_args: dict) -> dict[str, Any]:
    """Optuna's search space. It leaves `radius` alone, since the nominal return cannot judge it."""
    trial.suggest_float("learning_rate", 1e-4, 3e-3, log=True)
    trial.suggest_float("one_minus_gamma", 1e-3, 3e-2, log=True)
    trial.suggest_float("tau", 2e-3, 1e-1, log=True)
    trial.suggest_float("exploration_fraction", 0.02, 0.5)
    trial.suggest_float("exploration_final_eps", 0.0, 0.2)
    trial.suggest_categorical("batch_size", (32, 64, 128, 256))
    trial.suggest_categorical("width", WIDTHS)
    return convert(trial.params)


def convert(sampled_params: dict[str, Any]) -> dict[str, Any]:
    """From a trial's parameters to `RFLTV`'s arguments."""
    settings = dict(sampled_params)
    settings["gamma"] = 1 - settings.pop("one_minus_gamma")
    settings["policy_kwargs"] = {"net_arch": [settings.pop("width")] * 2}
    return settings


def register() -> None:
    """Add `RFLTV` to Zoo's tables, in place, because its modules hold them by reference."""
    with needs_extra("zoo", "The RL Zoo launcher"):
        import rl_zoo3
        from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER

    from robust_agents.deep.rfltv.agent import RFLTV

    rl_zoo3.ALGOS[ALGO] = RFLTV
    HYPERPARAMS_SAMPLER[ALGO], HYPERPARAMS_CONVERTER[ALGO] = sample, convert


def main() -> None:
    command = sys.argv.pop(1) if sys.argv[1:] else "--help"
    if command not in ("train", "enjoy"):
        print("Usage: robust-gym-zoo {train,enjoy} --algo rfltv --env ID [RL Zoo's options]")
        sys.exit(0 if command in ("-h", "--help") else 2)
    try:
        register()
    except MissingExtraError as error:
        sys.exit(f"Error: {error}")
    if command == "train" and {ALGO, f"--algo={ALGO}"} & set(sys.argv):
        sys.argv[1:1] = ["--conf-file", str(DEFAULTS)]  # first, so that the user's own wins
    pkgutil.resolve_name(f"rl_zoo3.{command}:{command}")()


if __name__ == "__main__":
    main()
