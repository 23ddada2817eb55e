"""The commands, and how their errors reach the terminal."""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import typer
from gymnasium.error import Error

from robust_agents.cli import (
    analysis,
    calibrating,
    check,
    deciding,
    environments,
    experiments,
    models,
    planning,
    repair,
    terminal,
)
from robust_gym.core.checks import is_out_of_memory

app = typer.Typer(
    help="Train robust agents, and find out how far the world can drift before a policy fails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
COMMANDS: list[Callable[..., None]] = [
    *(
        deciding.audit,
        deciding.compare,
        deciding.replay,
        check.check,
        repair.repair,
        calibrating.calibrate,
    ),
    *(analysis.sensitivity, analysis.find_failure, analysis.certify),
    *(models.sweep, models.record, models.train, experiments.harden),
    *(experiments.run, experiments.benchmark, environments.envs, planning.solve),
]
for command in COMMANDS:
    app.command()(terminal.with_groups(command))


def main() -> None:
    sys.path.append(str(Path.cwd()))  # so that "my_module:make" works as it would in a script
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            app(prog_name="robust-gym")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cause = " ".join(str(error).split())[:200] or "no details"
        sys.exit(f"Error: out of memory ({cause}). Lower buffer_size, the batch or --jobs.")
    except (ValueError, OSError, ImportError, FloatingPointError, Error) as error:
        hint = " Pass --overwrite to do that." if isinstance(error, FileExistsError) else ""
        sys.exit(f"Error: {error}{hint}")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from tqdm.auto import tqdm

    tqdm.write(f"Warning: {message}", file=sys.stderr)  # clear of any progress bar
