"""The command that fits a machine to its log, or writes targets to record one with."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

import robust_gym
from robust_agents.cli import terminal
from robust_agents.cli.subjects import RobotFiles
from robust_gym.core.files import write_text
from robust_gym.core.run_folder import writing

if TYPE_CHECKING:
    from robust_gym.robots import Robot

FOLDER, TARGETS = Path("calibration"), Path("targets.csv")
_MODELS = (".xml", ".mjcf", ".urdf")

GainText = Annotated[
    str | None, typer.Option(metavar="NUMBERS", help="The servos' gain: one, or one a joint.")
]


class Fitting(NamedTuple):
    """The options of a fit."""

    kp: GainText = None
    kd: GainText = None
    fit: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A parameter to fit; a pattern is one shared value."),
    ] = None
    exact: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="What you have measured: kp, kd, motor_strength, gravity_compensation, tilt, "
            "sway or mass. The ranges allow for the others to be off.",
        ),
    ] = None
    column: Annotated[
        list[str] | None,
        typer.Option(metavar="OURS=YOURS", help="A column's name, as in position=q_{joint}."),
    ] = None
    as_json: terminal.AsJson = False

    def arguments(self) -> dict[str, Any]:
        return {
            "kp": None if self.kp is None else terminal.numbers("--kp", self.kp),
            "kd": None if self.kd is None else terminal.numbers("--kd", self.kd),
            "fit": self.fit,
            "exact": self.exact or (),
            "columns": terminal.texts("--column", self.column),
        }


class Exciting(NamedTuple):
    """The options of --excite."""

    amplitude: Annotated[
        str, typer.Option(metavar="RAD", help="With --excite: the furthest from the default pose.")
    ] = "0.3"
    speed: Annotated[float, typer.Option(help="With --excite: the top speed, rad/s.")] = 3.0
    seconds: Annotated[float, typer.Option(help="With --excite: how long it lasts.")] = 40.0
    rate: Annotated[float, typer.Option(help="With --excite: rows a second.")] = 200.0
    pose: Annotated[
        list[str] | None,
        typer.Option(metavar="JOINT=RAD", help="With --excite: an angle of the default pose."),
    ] = None
    seed: Annotated[int, typer.Option(min=0, help="With --excite: the random seed.")] = 0


def calibrate(
    machine: Annotated[
        str, typer.Argument(help="An MJCF or URDF file, a robot's file, or quadruped.")
    ],
    fitting: Fitting,
    exciting: Exciting,
    files: RobotFiles,
    logs: Annotated[list[Path] | None, typer.Argument(help="CSV or Parquet files.")] = None,
    excite: Annotated[
        bool, typer.Option("--excite", help="Write targets to play on the machine as you log it.")
    ] = False,
    output: Annotated[
        Path | None, typer.Option(help=f"A folder, {FOLDER} by default; with --excite, {TARGETS}.")
    ] = None,
    overwrite: terminal.Overwrite = False,
) -> None:
    """Fit a machine to its log, and write ranges for an audit. Exits with 3 if not trustworthy."""
    if excite and (logs or fitting != Fitting()):
        raise ValueError("--excite takes no log, --kp, --kd, --fit, --exact, --column or --json")
    if not excite and not logs:
        raise ValueError(f"Name a log after {machine}. To record one, start with --excite.")
    if not excite and exciting != Exciting():
        raise ValueError(f"These need --excite: --{', --'.join(Exciting._fields)}")
    model: Path | Robot = Path(machine)
    if Path(machine).suffix.lower() in _MODELS:
        files.check_unused(machine)
    else:
        from robust_gym.calibration.logs.columns import check_sizes

        check_sizes(logs or [])  # now, since a robot takes a second or two to load
        model = files.robot(machine)
    if logs:
        from robust_gym.calibration.report import outputs
        from robust_gym.calibration.report.advice import Call

        with outputs.opened(output or FOLDER, overwrite, model, [machine, *logs]) as folder:
            fit = robust_gym.calibrate(model, logs, **fitting.arguments())
            terminal.show_result(fit, fitting.as_json)
            walks = not isinstance(model, Path) and model.compiled.is_floating
            options = _as_words(fitting._replace(fit=None, as_json=False))
            call = Call([machine, *_as_words(files)], [*map(str, logs)], options, walks)
            saved = ", ".join(map(str, outputs.write(fit, call, folder)))
        if not fitting.as_json:
            print(f"\nSaved {saved}, and no model or ranges" if fit.problem else f"\nSaved {saved}")
        if fit.problem:
            raise typer.Exit(terminal.NO)
    else:
        _excite(model, exciting, (output or TARGETS).expanduser(), overwrite)


def _as_words(options: Fitting | RobotFiles) -> list[str]:
    words = []
    for name, given in options._asdict().items():
        for value in given if isinstance(given, list) else filter(None, [given]):
            words += [f"--{name.replace('_', '-')}", str(value)]
    return words


def _excite(model: "Path | Robot", options: Exciting, path: Path, overwrite: bool) -> None:
    from robust_gym.calibration.logs.columns import as_text

    if path.suffix.lower() != ".csv":
        raise ValueError(f"With --excite, --output must end in .csv, got {str(path)!r}")
    with writing(path, overwrite) as draft:
        targets = robust_gym.excite(
            model,
            terminal.numbers("--amplitude", options.amplitude),
            options.speed,
            options.seconds,
            options.rate,
            pose=terminal.values("--pose", options.pose),
            seed=options.seed,
        )
        table = targets.round(6).rename(columns=as_text)
        write_text(draft, table.to_csv(index=False, lineterminator="\n"))
    moves = targets.set_index("time")
    furthest = (moves - moves.iloc[0]).abs().max(axis=None)
    fastest = options.rate * moves.diff().abs().max(axis=None)
    print(
        f"Saved {path}: {moves.index[-1]:g} s at {options.rate:g} Hz, up to {furthest:.2g} rad "
        f"from the default pose and {fastest:.2g} rad/s.\n"
        "The targets are within the joints' limits, and none of the model's collision shapes meet "
        "at them.\nThe stand, cables and overshoot are not checked, so try a small --amplitude "
        "first.\nHold the base still, bring the joints to the first row, and log as you play it."
    )
