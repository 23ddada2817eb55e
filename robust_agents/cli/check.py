"""The command that checks how a policy is wired to its robot."""

import json
from pathlib import Path
from typing import Annotated

import typer

from robust_agents.cli.subjects import RobotFiles, RobotName
from robust_agents.cli.terminal import Overwrite
from robust_gym.core.files import claimed

NOT_OK = 3  # the exit status; errors have 1 and 2


def check(
    robot: RobotName,
    files: RobotFiles,
    policy: Annotated[
        str | None, typer.Argument(help="An ONNX or TorchScript file; by default the robot's own.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option(help="A TOML file for the robot that walks, repaired if need be.")
    ] = None,
    overwrite: Overwrite = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and nothing else.")] = False,
) -> None:
    """Show a robot's wiring, walk it, and name any mistake. Exits with 0 if OK, and 3 if not."""
    from robust_gym import robots

    given = files.robot(robot, policy)
    if output:
        _check_can_write(output.expanduser(), overwrite)
    found = robots.check(given)
    walking = given if found.ok else found.fixed
    print(json.dumps(found.to_dict(), indent=1) if as_json else found)
    if output and walking:
        walking.save(output, overwrite)
    if not as_json and output:
        print(f"\nSaved {output}" if walking else f"\nNo wiring walks, so {output} is not written.")
    elif not as_json and found.fixed:
        print("\nTo save the repaired robot, add --output fixed.toml")
    if not found.ok:
        raise typer.Exit(NOT_OK)


def _check_can_write(output: Path, overwrite: bool) -> None:
    """Before the search, which takes some seconds."""
    if output.suffix.lower() != ".toml":
        raise ValueError(f"--output must end in .toml, got {str(output)!r}")
    with claimed(output, overwrite):
        pass
