"""A robot: its model, how its policy is wired to it, and its task."""

from functools import cached_property

from robust_gym.evaluation.simulator import Options
from robust_gym.robots.description import Description
from robust_gym.robots.faults.table import RobotFaults
from robust_gym.robots.fleet import Fleet
from robust_gym.robots.rig import Rig
from robust_gym.robots.wiring import Wiring


class Robot:
    """Goes wherever an env does. `robust_gym.robots.load` makes one.

    Attributes:
        description: How it is wired. It never changes.
        name: What reports call it.
    """

    def __init__(self, description: Description, name: str = "robot") -> None:
        self.description, self.name = description, name
        self.rig = Rig(description)
        self.wiring = Wiring(self.rig)

    def __reduce__(self) -> tuple[type, tuple[Description, str]]:
        """A worker reads the same files again."""
        return Robot, (self.description, self.name)

    def __repr__(self) -> str:
        return f"Robot({self.name!r}, {len(self.rig.joints)} joints)"

    @cached_property
    def parameters(self) -> RobotFaults:
        """Its `knobs`, their `nominal` values and their `usual_ranges`."""
        return RobotFaults(self.rig)

    def simulator(self, options: Options) -> Fleet:
        return Fleet(self.name, self.rig, self.wiring, options)
