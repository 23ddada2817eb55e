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
    describing,
    planning,
    playing,
    terminal,
    training,
)
from robust_gym.core.checks import MissingArgumentError, is_out_of_memory

app = typer.Typer(
    help="Train robust agents, and find out how far the world can drift before a policy fails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
# Each command, with what makes it take less memory.
COMMANDS: dict[Callable[..., None], str] = {
    analysis.audit: "--jobs or --episodes",
    analysis.compare: "--jobs or --episodes",
    playing.replay: "--max-episode-steps",
    describing.check: "the size of the robot's model",
    training.repair: "--jobs",
    calibrating.calibrate: "the length of the logs, or --seconds",
    analysis.sensitivity: "--jobs or --worlds",
    analysis.find_failure: "--jobs or --worlds",
    analysis.certify: "--jobs or --episodes",
    playing.sweep: "--jobs or --episodes",
    playing.record: "--steps",
    training.train: "the agent's buffer_size or batch_size, with --set",
    training.harden: "--jobs, or the agent's buffer_size or batch_size, with --set",
    training.run: "--jobs, or an agent's buffer_size or batch_size",
    training.benchmark: "what else is running",
    describing.envs: "the size of the env",
    planning.solve: "--horizon, or the number of states",
}
ARGUMENTS = {
    "model": "with --model",
    "control_dt": "with --control-dt",
    "motion": "with --motion",
    "fps": "with --fps",
    "policy": "as the next argument",
}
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
        remedies = {each.__name__.replace("_", "-"): COMMANDS[each] for each in COMMANDS}
        sys.exit(f"Error: out of memory ({cause}). Lower {remedies[sys.argv[1]]}.")
    except MissingArgumentError as error:
        sys.exit(f"Error: {error.worded(ARGUMENTS)}")
    except (ValueError, OSError, ImportError, FloatingPointError, Error) as error:
        hint = " Pass --overwrite to do that." if isinstance(error, FileExistsError) else ""
        sys.exit(f"Error: {error}{hint}")


def _show_warning(message: Warning | str, *_: object, **__: object) -> None:
    from tqdm.auto import tqdm

    tqdm.write(f"Warning: {message}", file=sys.stderr)  # clear of any progress bar
