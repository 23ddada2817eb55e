"""How a policy is wired to a robot, and what the robot is asked to do. A TOML file holds this."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from robust_gym.core.checks import Range

VERSION = 1
MOST_HISTORY, MOST_SECONDS, MOST_TERMS = 200, 3600, 200
CONTROL_DT, SIM_DT, CLOCK_PERIOD = Range(1e-4, 10), Range(1e-6, 0.1), Range(1e-3, MOST_SECONDS)  # s
_NUMBERS = Range(-1e12, 1e12)  # a product of a few of these still fits a network's float32


def within(allowed: Range, unit: str = "") -> AfterValidator:
    def check(value: float) -> float:
        if value not in allowed:
            raise ValueError(f"must be {allowed} {unit}".strip())
        return value

    return AfterValidator(check)


def _in_order(ends: tuple[float, float]) -> tuple[float, float]:
    if not ends[0] <= ends[1]:
        raise ValueError("must be two numbers, low then high")
    return ends


Float = Annotated[float, Field(strict=True)]
Number = Annotated[Float, within(_NUMBERS)]
Positive = Annotated[Float, Field(gt=0), within(_NUMBERS)]
Gain = Annotated[Float, Field(ge=0), within(_NUMBERS)]
Numbers = Number | tuple[Number, ...]  # one for all, or one for each
Ends = Annotated[tuple[Number, Number], AfterValidator(_in_order)]
Bound = Annotated[float, Field(strict=True, allow_inf_nan=True)]
Bounds = Annotated[tuple[Bound, Bound], AfterValidator(_in_order)]  # either may be infinite
HistoryLength = Annotated[int, Field(strict=True, ge=1, le=MOST_HISTORY)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Action(Section):
    """`target = default + scale * action`. A value is one number, or one for each of `joints`.

    Attributes:
        scale: Radians for each unit of action.
        default: The default pose, rad. By default, the keyframe's.
        offset: The targets for an action of 0, where those are not the default pose.
        kp: N m/rad. By default, that of the model's own servos.
        kd: N m s/rad, likewise.
        torque_limit: N m. By default, the model's.
        speed_limit: rad/s, at which a motor has no torque left. By default, a URDF's `velocity`.
        stall_torque: N m at rest, on the straight line that falls to 0 at `speed_limit`. The
            torque limit cuts that line off. Without it, the torque falls over the last tenth.
        clip: The ends between which the policy's action is held, also as `last_action`.
        target_clip: The ends between which targets are held, rad.
        joints: Those that the policy drives, in its order, if it only observes the rest.
    """

    scale: Numbers
    default: Numbers | None = None
    offset: Numbers | None = None
    kp: Gain | tuple[Gain, ...] | None = None
    kd: Gain | tuple[Gain, ...] | None = None
    torque_limit: Positive | tuple[Positive, ...] | None = None
    speed_limit: Positive | tuple[Positive, ...] | None = None
    stall_torque: Positive | tuple[Positive, ...] | None = None
    clip: Ends | tuple[Ends, ...] | None = None
    target_clip: Bounds | tuple[Bounds, ...] | None = None
    joints: tuple[str, ...] | None = None


class Clock(Section):
    """A gait clock. It has a hand for each of `offsets`.

    Attributes:
        period: Seconds for one turn.
        offsets: Where each hand stands at the start, in turns.
        rest_below: While the command's norm is under this, the clock reads `rest`.
        rest: Where every hand then stands, in turns; or `"zero"`, for a sine and a cosine of 0.
    """

    period: Annotated[Float, within(CLOCK_PERIOD, "s")]
    offsets: Annotated[tuple[Number, ...], Field(min_length=1, max_length=MOST_TERMS)] = (0.0,)
    rest_below: Gain = 0.0
    rest: Number | Literal["zero"] = "zero"


class Observation(Section):
    """What the policy sees. The tables `scale`, `clip` and `joints` have terms for keys.

    Attributes:
        terms: In the policy's order.
        scale: A factor on a term, or on each of its numbers.
        clip: The ends between which a term is held, before it is scaled.
        scale_first: Scale each term, and then clip it.
        joints: Those that a term of the joints reads, if not all of them.
        history: How many readings of each term the policy sees; one count, or a table of them.
        layout: Whether those are grouped by `"term"` or by `"step"`.
        newest_first: Otherwise the oldest reading comes first.
        fill: What the history holds at the start: the `"first"` reading, or `"zeros"`.
        clock: For the terms `clock`, `clock_sin` and `clock_cos`.
    """

    terms: Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_TERMS)]
    scale: dict[str, Numbers] = {}
    clip: dict[str, Bounds] = {}
    scale_first: bool = False
    joints: dict[str, tuple[str, ...]] = {}
    history: HistoryLength | dict[str, HistoryLength] = 1
    layout: Literal["term", "step"] = "term"
    newest_first: bool = False
    fill: Literal["first", "zeros"] = "first"
    clock: Clock | None = None


class Command(Section):
    """The ranges from which commands are drawn: m/s ahead, m/s to the left, and rad/s."""

    x: Ends = (-0.5, 1.0)
    y: Ends = (-0.3, 0.3)
    yaw: Ends = (-0.5, 0.5)


class Task(Section):
    """What the robot is asked to do.

    Attributes:
        kind: `"velocity"`, or the `module:Class` of a task of your own.
        seconds: The length of an episode.
        command: For `"velocity"`.
    """

    kind: str = "velocity"
    seconds: Annotated[Float, Field(gt=0, le=MOST_SECONDS)] = 10.0
    command: Command = Command()


class Description(Section):
    """All that is needed to run a robot's policy as its deploy code would.

    Attributes:
        model: An MJCF or URDF file.
        policy: An ONNX or TorchScript file. A robot that is still to be trained has none.
        control_dt: Seconds between the policy's actions.
        sim_dt: Seconds in a step of the physics. By default, the model's.
        keyframe: Where episodes start. By default, the default pose, set down on the floor.
        obstacles: Accept a model with stairs or walls within the robot's reach.
        imu: A site, a body or a URDF's link. By default, the trunk.
        joints: In the policy's order. By default, the actuators' joints in theirs.
        modules: Where to look first for a `module:function` or `module:Class`. By default,
            beside the file.
    """

    model: Path
    policy: Path | None = None
    control_dt: Annotated[Float, within(CONTROL_DT, "s")]
    sim_dt: Annotated[Float, within(SIM_DT, "s")] | None = None
    keyframe: str | None = None
    obstacles: Annotated[bool, Field(strict=True)] = False
    imu: str | None = None
    joints: tuple[str, ...] | None = None
    modules: Path | None = None
    action: Action
    observation: Observation
    task: Task = Task()
