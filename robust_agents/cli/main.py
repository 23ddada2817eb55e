"""The commands, and how their errors reach the terminal."""

import sys
from pathlib import Path

import typer
from gymnasium.error import Error

from robust_agents.cli import environments, experiments, models

app = typer.Typer(
    help="Train robust agents, and find out how far the world can drift before a policy fails.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in environments.envs, models.train, models.sweep, environments.solve, models.record:
    app.command()(command)
app.command()(experiments.run)


def main() -> None:
    sys.path.append(str(Path.cwd()))  # so that "my_module:make" works as it would in a script
    try:
        app(prog_name="robust-gym")
    except (ValueError, OSError, ImportError, FloatingPointError, Error) as error:
        hint = " Pass --overwrite to do that." if isinstance(error, FileExistsError) else ""
        sys.exit(f"Error: {error}{hint}")
