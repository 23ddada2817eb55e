"""What evaluation asks of anything that plays episodes."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import gymnasium as gym
import numpy as np
import pandas as pd

from robust_gym.core.checks import COUNT, check_jobs
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.spans import Ends, Span, Tunable
from robust_gym.policies.actor import Actor, Interface

if TYPE_CHECKING:
    from robust_gym.evaluation.cluster import Cluster

# One episode: `episode`, `episode_return` (NaN if it diverged), `length`, `terminated`, the
# simulator's own columns, and these, which no report shows:
Row = dict[str, Any]
OUTCOME = " outcome"  # a checksum of its observations and rewards
TRACE = " trace"  # one of its actions too, if the request was `traced`
OFFERED = " offered"  # the columns that it could have had, if it lacks one that was asked for
HIDDEN = (OUTCOME, TRACE, OFFERED)
NO_EFFECT = "the range's ends changed no observation or reward, so the shift may never act"
FRAME_WIDTH = 400  # pixels
COLUMNS = ("episode_return", "length", "terminated")


@dataclass(frozen=True, kw_only=True)
class Options:
    """How episodes are played. These are `sweep`'s arguments of the same names."""

    deterministic: bool = True
    n_jobs: int = 1
    scheduler: str | None = None
    info_keys: Iterable[str] = ()
    max_episode_steps: int | None = None
    batch_size: int = 50

    def __post_init__(self) -> None:
        keys, steps = self.info_keys, self.max_episode_steps
        vars(self).update(
            deterministic=bool(self.deterministic),
            n_jobs=check_jobs(self.n_jobs),
            info_keys=(keys,) if isinstance(keys, str) else tuple(keys),
            max_episode_steps=None if steps is None else COUNT.check("max_episode_steps", steps),
            batch_size=COUNT.check("batch_size", self.batch_size),
        )


def open_cluster(options: Options) -> "Cluster | None":
    if options.scheduler is None:
        return None
    from robust_gym.evaluation.cluster import Cluster

    return Cluster(options.scheduler)


class Clock(NamedTuple):
    """The length of an episode that runs to its time limit."""

    steps: int
    seconds: float


class Trial(NamedTuple):
    """Some episodes in one world. Episode `i` has the seed `seed + i`."""

    params: Values
    seed: int
    episodes: int


class Request(NamedTuple):
    """Trials for one actor.

    Attributes:
        wanted: By the index of each trial to play, how many of its first episodes. The other trials
            are given so that an episode can have the same place in a batch whatever is wanted.
        traced: Each trial's first row needs a `TRACE`.
    """

    actor: Actor
    trials: Sequence[Trial]
    wanted: Mapping[int, int]
    traced: bool = False


class Finished(NamedTuple):
    """The wanted rows of a trial, in order. The first two are indices."""

    request: int
    trial: int
    rows: list[Row]


class Recording(NamedTuple):
    """One episode, watched closely.

    Attributes:
        trace: A row for each step: `step`, `reward`, `return`, and the simulator's own signals.
        frames: Pictures, `(height, width, 3)` of bytes, by the number of steps before each.
        headline: The signals that a reader should see first, if the simulator knows.
        remark: A sentence on where it went wrong, likewise.
    """

    row: Row
    trace: pd.DataFrame
    frames: dict[int, np.ndarray]
    headline: tuple[str, ...] = ()
    remark: str = ""


class Retraining(NamedTuple):
    """How to draw some ranges in training.

    Attributes:
        settings: By the name of a trainer, its setting for each range in turn.
        code: Python that draws them all, if there is such a call.
    """

    settings: Mapping[str, Sequence[str]]
    code: str = ""


def shrunk(pixels: np.ndarray) -> np.ndarray:
    """A frame no wider than films show it, so that a long recording fits in memory."""
    from PIL import Image

    picture = Image.fromarray(pixels).convert("RGB")
    picture.thumbnail((FRAME_WIDTH, 4 * FRAME_WIDTH))
    return np.asarray(picture)


def cannot_draw(error: Exception) -> OSError:
    """What to raise where there is no OpenGL context."""
    cause = next(iter(str(error).splitlines()), type(error).__name__)
    return OSError(
        f"Cannot render, for want of an OpenGL context ({cause}). "
        "With no screen, set MUJOCO_GL=egl or MUJOCO_GL=osmesa."
    )


class Simulator(Tunable, Protocol):
    """Lists its parameters, and plays trials with an actor. A subclass gets these defaults.

    Attributes:
        name: What to call it.
        interface: What policies see and do.
        columns: Those that every row has, with no need for `info_keys`.
        compared: Those among them whose means say how two policies differ.
        costs: Those of `compared` of which less is better.
        requirements: What must hold unless the user says otherwise; perhaps nothing.
        steps_per_second: At which a film runs at its true speed.
        clock: None unless it has a time limit, and its steps have a length in seconds.
    """

    name: str
    interface: Interface
    columns: tuple[str, ...] = COLUMNS
    compared: tuple[str, ...] = ("episode_return",)
    costs: tuple[str, ...] = ()
    requirements: tuple[str, ...] = ()
    steps_per_second: float
    clock: Clock | None = None

    def interface_for(self, actor: Actor) -> Interface:
        """`interface`, unless this policy's own files wire it otherwise."""
        return self.interface

    def play(self, requests: Sequence[Request]) -> Iterator[Finished]:
        """Yield each wanted trial as it finishes. Its rows must not depend on `n_jobs`."""

    def watch(
        self,
        actor: Actor,
        params: Values,
        seed: int,
        frames: Container[int] | None = None,
        most_steps: int | None = None,
    ) -> Recording:
        """Play one episode or its first steps, and draw the steps in `frames` and the last.

        Raises:
            OSError: It cannot draw.
        """

    def view(self, actor: Actor, params: Values, seed: int) -> None:
        """Show one episode in a window, over and over, until that is closed."""
        raise ValueError(f"Only a robot opens in the viewer, and {self.name} is none. Film it.")

    def steps_to_shift(self, name: str, params: Values) -> int:
        """How long an episode in this world must last to feel the whole of this shift."""
        return 1

    def may_be_idle(self, name: str) -> bool:
        """Might this parameter never reach the simulation? It must then be seen to act."""
        return False

    def unreached(self, actor: Actor, spans: Sequence[Span]) -> dict[str, str]:
        """Those that it knows, or finds by itself, not to reach this actor; each with why."""
        return {}

    def scope(self, ranges: Mapping[str, Ends]) -> list[str]:
        """A sentence or two on what episodes over these ranges ask of a policy; perhaps none."""
        return []

    def diagnose(self, actor: Actor) -> list[str]:
        """A few sentences on why this actor may fail in the nominal world; perhaps none."""
        return []

    def retraining(self, spans: Sequence[Span]) -> Retraining:
        """These ranges, as whatever usually trains in such a simulator takes them."""
        return Retraining({})

    def close(self) -> None:
        return None


@runtime_checkable
class Simulated(Protocol):
    """Something that goes wherever an env does, and brings a simulator of its own."""

    def simulator(self, options: Options) -> Simulator: ...


EnvSource = str | Callable[[], gym.Env] | Simulated
