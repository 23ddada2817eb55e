"""What a simulator provides so that its dynamics can shift."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar

from robust_gym.parameters.knobs import Levels, Values
from robust_gym.parameters.param import Knob
from robust_gym.perturbations.physics.ledger import Draft, ShiftLedger, snapshot

if TYPE_CHECKING:
    import mujoco

Sim = TypeVar("Sim")  # the class of the unwrapped env
ResetResult = tuple[Any, dict[str, Any]]
StepResult = tuple[Any, float, bool, bool, dict[str, Any]]
# Their envs and wrappers leave a simulator's constants alone.
KNOWN_PACKAGES = {"gymnasium", "robust_gym", "stable_baselines3"}


def is_users(layer: object) -> bool:
    return type(layer).__module__.partition(".")[0] not in KNOWN_PACKAGES


class HoldsModel(Protocol):
    """An env on MuJoCo, whether or not it extends Gymnasium's `MujocoEnv`."""

    model: "mujoco.MjModel"
    data: "mujoco.MjData"


class Physics(Generic[Sim]):
    """The parameters of one simulator. This base class has none.

    A subclass says in `draft` how its constants follow from their nominal values, so shifts never
    compound. It keeps no reference to the simulator, which copying may rebuild.

    Attributes:
        levels: Those of its parameters that are shifted at present.
        acts_on_steps: Whether `step` must be called.
    """

    knobs: Mapping[str, Knob] = MappingProxyType({})
    acts_on_steps = False

    def __init__(self, env: Sim) -> None:
        self.levels: Levels = {}
        self._ledger = ShiftLedger()
        self._set_by_reset: set[str] = set()  # the constants that the env's own reset writes
        self._is_watched = False  # whether its reset runs the user's code

    def draft(self, env: Sim, constants: Draft) -> None:
        """Work out the constants for `self.levels`."""

    def constants(self, env: Sim) -> Collection[str]:
        """The paths of all that a shift can write."""
        constants = Draft(self._ledger, env)
        self.draft(env, constants)
        return constants.entries

    def check(self, values: Values) -> None:
        """Raise `ValueError` for values that are valid alone but not together."""

    def value(self, name: str) -> Any:
        return self.levels[name].whole if name in self.levels else self.knobs[name].nominal

    def shift(self, env: Sim, levels: Levels) -> None:
        """Write the constants. A simulator that stays unshifted is left untouched."""
        before = self.levels
        self.levels = {name: level for name, level in levels.items() if name in self.knobs}
        if self.levels or before:
            constants = Draft(self._ledger, env)
            self.draft(env, constants)
            self._ledger.write(env, constants)
            self._after_writing(env)

    def _after_writing(self, env: Sim) -> None:
        """Bring up to date whatever is not a plain constant."""

    def watch_reset(
        self, env: Sim, reset: Callable[[], ResetResult], seed: int | None
    ) -> ResetResult:
        """Reset the unshifted simulator, and note which constants the env sets for itself."""
        before = snapshot(env, self.constants(env))
        result = self.reset(env, {}, reset, seed)
        after, self._is_watched = snapshot(env, before), True
        self._set_by_reset |= {path for path in before if before[path] != after[path]}
        return result

    def reset(
        self, env: Sim, levels: Levels, reset: Callable[[], ResetResult], seed: int | None
    ) -> ResetResult:
        """Shift around `reset`. One that sets the same constants must find them unshifted."""
        self.before_reset(env, levels)
        waits = bool(self._set_by_reset and self._set_by_reset & self._ledger.shifted())
        if waits:
            self.shift(env, {})
        result = reset()
        if self._is_watched:
            self._set_by_reset |= self._ledger.overwritten(env)
        self.after_reset(env, seed)
        if waits:
            self.shift_now(env, levels)
        return result

    def before_reset(self, env: Sim, levels: Levels) -> None:
        self.shift(env, levels)

    def after_reset(self, env: Sim, seed: int | None) -> None:
        """Shift whatever the reset has set or rebuilt."""
        self.shift(env, self.levels)

    def follow_edits(self, env: Sim) -> None:
        """Shift whatever has been written over since the last step or reset."""
        if self._ledger.overwritten(env):
            self.shift_now(env, self.levels)

    def check_step(self, env: Sim) -> None:
        """Raise if the step that has just run wrote over a shift."""
        if overwritten := self._ledger.overwritten(env):
            raise ValueError(
                f"{', '.join(self.levels)} cannot act as asked, because env's own step sets "
                f"{', '.join(sorted(overwritten))}. Give Perturb a Param that changes what it sets."
            )

    def shift_now(self, env: Sim, levels: Levels) -> None:
        """Shift in mid-episode, leaving the state as it is."""
        self.shift(env, levels)

    @contextmanager
    def editing(self, env: Sim) -> Iterator[None]:
        """The unshifted simulator, for a user's `Param` to change."""
        levels = self.levels
        self.shift(env, {})
        try:
            with self._rederiving(env):
                yield
        finally:
            self.shift(env, levels)

    def _rederiving(self, env: Sim) -> AbstractContextManager[None]:
        """Afterwards, update what the simulator derives from its constants only once."""
        return nullcontext()

    def step(self, env: Sim, step: Callable[[Any], StepResult], action: Any) -> StepResult:
        return step(action)

    def diverged(self, env: Sim) -> bool:
        """Has the simulation broken down since the last reset?"""
        return False
