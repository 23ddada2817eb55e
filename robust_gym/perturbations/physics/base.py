"""What a simulator provides so that its dynamics can shift."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from robust_gym.perturbations.param import Knob

Values = Mapping[str, Any]


class Physics:
    """The parameters of one simulator. This base class has none.

    A subclass notes the simulator's nominal constants when it is built and derives every shifted
    constant from those, so shifts never compound. It keeps no reference to the simulator, which
    copying may rebuild.
    """

    knobs: Mapping[str, Knob] = MappingProxyType({})

    def __init__(self, env: Any) -> None:
        pass

    def check(self, values: Values) -> None:
        """Raise `ValueError` for values that are valid alone but not together."""

    def before_reset(self, env: Any, values: Values) -> None:
        """Write the shifted constants into the simulator."""

    def after_reset(self, env: Any, values: Values) -> None:
        """Shift whatever a reset rebuilds."""
