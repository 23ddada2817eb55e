"""The command that runs an experiment file."""

from pathlib import Path
from typing import Annotated

import typer

from robust_agents.cli import terminal
from robust_agents.cli.terminal import Jobs


def run(
    experiment: Annotated[Path, typer.Argument(help="A TOML file.")],
    output: Annotated[
        Path | None, typer.Option(help="The folder for results; runs/<file name> by default.")
    ] = None,
    jobs: Jobs = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Redo finished runs.")] = False,
) -> None:
    """Train and sweep agents x settings x seeds. Running it again does only what is missing."""
    from robust_agents.experiments.running import run_experiment

    output = output or Path("runs") / experiment.stem
    report = run_experiment(
        experiment, output, n_jobs=jobs, scheduler=scheduler, overwrite=overwrite
    )
    terminal.show_report(report)
    report.plot(output / "robustness.png")
    print(f"Saved the models, the report and robustness.png in {output}")
    if failed := report.settings["failed"]:
        raise ValueError("\n  ".join(["The report leaves out these failed runs:", *failed]))
