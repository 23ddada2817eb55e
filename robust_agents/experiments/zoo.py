"""RL Zoo's own command line, with our agents. Zoo checks `--algo` before it loads plugins."""

import pkgutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import robust_agents
from robust_gym.core.imports import MissingExtraError, needs_extra

if TYPE_CHECKING:
    import optuna
ALGOS = {"rfltv": "RFLTV", "robustsac": "RobustSAC"}  # each has a .yml of its name
WIDTHS = (64, 128, 256)


def sample(
    trial: "optuna.Trial", n_actions: int, n_envs: int, additional_args: dict
) -> dict[str, Any]:
    """Optuna's search space. It leaves `radius` alone, since the nominal return cannot judge it."""
    trial.suggest_float("learning_rate", 1e-4, 3e-3, log=True)
    trial.suggest_float("one_minus_gamma", 1e-3, 3e-2, log=True)
    trial.suggest_float("tau", 2e-3, 1e-1, log=True)
    trial.suggest_categorical("batch_size", (32, 64, 128, 256))
    trial.suggest_categorical("width", WIDTHS)
    return convert(trial.params)


def sample_with_exploration(trial: "optuna.Trial", *args: Any, **kwargs: Any) -> dict[str, Any]:
    trial.suggest_float("exploration_fraction", 0.02, 0.5)
    trial.suggest_float("exploration_final_eps", 0.0, 0.2)
    return sample(trial, *args, **kwargs)


def convert(sampled_params: dict[str, Any]) -> dict[str, Any]:
    """From a trial's parameters to an agent's arguments."""
    settings = dict(sampled_params)
    settings["gamma"] = 1 - settings.pop("one_minus_gamma")
    settings["policy_kwargs"] = {"net_arch": [settings.pop("width")] * 2}
    return settings


def register() -> None:
    """Add our agents to Zoo's tables, in place, because its modules hold them by reference."""
    with needs_extra("zoo", "The RL Zoo launcher"):
        import rl_zoo3
        from rl_zoo3.hyperparams_opt import HYPERPARAMS_CONVERTER, HYPERPARAMS_SAMPLER

    for algo, name in ALGOS.items():
        rl_zoo3.ALGOS[algo] = getattr(robust_agents, name)
        HYPERPARAMS_SAMPLER[algo] = sample_with_exploration if algo == "rfltv" else sample
        HYPERPARAMS_CONVERTER[algo] = convert


def main() -> None:
    command = sys.argv.pop(1) if sys.argv[1:] else "--help"
    if command not in ("train", "enjoy"):
        print("Usage: robust-gym-zoo {train,enjoy} --algo {rfltv,robustsac} [Zoo's options]")
        sys.exit(0 if command in ("-h", "--help") else 2)
    try:
        register()
    except MissingExtraError as error:
        sys.exit(f"Error: {error}")
    for algo in ALGOS:
        if command == "train" and {algo, f"--algo={algo}"} & set(sys.argv):
            defaults = Path(__file__).with_name(f"{algo}.yml")
            sys.argv[1:1] = ["--conf-file", str(defaults)]  # first, so that the user's own wins
    pkgutil.resolve_name(f"rl_zoo3.{command}:{command}")()


if __name__ == "__main__":
    main()
