"""How a policy is wired to a robot, and what the robot is asked to do. A TOML file holds this."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from robust_gym.core.checks import Range

VERSION = 1
MOST_HISTORY, MOST_SECONDS, MOST_TERMS, MOST_SCANNED = 200, 3600, 200, 100  # the last on an axis
CONTROL_DT, SIM_DT, CLOCK_PERIOD = Range(1e-4, 10), Range(1e-6, 0.1), Range(1e-3, MOST_SECONDS)  # s
FPS = Range(1, 10_000)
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
Seconds = Annotated[Float, Field(gt=0, le=MOST_SECONDS)]
Limits = Positive | tuple[Positive, ...] | dict[str, Positive]  # a table's keys are patterns
Drive = Literal["position", "velocity", "torque", "increment", "actuator"]
QuaternionOrder = Literal["wxyz", "xyzw"]
TermNames = Annotated[tuple[str, ...], Field(min_length=1, max_length=MOST_TERMS)]
ScanAxis = Annotated[tuple[Number, ...], Field(min_length=1, max_length=MOST_SCANNED)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Action(Section):
    """`target = default + scale * action`. A value is one number, or one for each of `joints`.

    A drive, a limit or an armature may also be a table, whose keys are patterns of joints.

    Attributes:
        scale: Radians for each unit of action; or rad/s or N m, by the drive.
        drive: What a target is: a position, a velocity, a torque, an increment on the last target
            position, or the control of the model's own actuator.
        smoothing: The share of the last target that a low-pass filter keeps.
        smoothing_dt: Seconds between that filter's updates, if it runs faster than the policy.
        default: The default pose, rad. By default, the keyframe's.
        offset: The targets for an action of 0, where those are not the default pose.
        kp: N m/rad. By default, that of the model's own servos.
        kd: N m s/rad, likewise.
        torque_limit: N m. By default, the model's.
        speed_limit: rad/s, at which a motor has no torque left. By default, a URDF's `velocity`.
        stall_torque: N m at rest, on the straight line that falls to 0 at `speed_limit`. The
            torque limit cuts that line off. Without it, the torque falls over the last tenth.
        torque_table: Pairs of an angle and the torque limit there, rad and N m.
        armature: The rotors' inertia, kg m². By default, the model's.
        clip: The ends between which the policy's action is held, also as `last_action`.
        target_clip: The ends between which targets are held, rad.
        joints: Those that the policy drives, in its order, if it only observes the rest.
    """

    scale: Numbers
    drive: Drive | dict[str, Drive] = "position"
    smoothing: Annotated[Float, Field(ge=0, lt=1)] = 0.0
    smoothing_dt: Annotated[Float, within(SIM_DT, "s")] | None = None
    default: Numbers | None = None
    offset: Numbers | None = None
    kp: Gain | tuple[Gain, ...] | None = None
    kd: Gain | tuple[Gain, ...] | None = None
    torque_limit: Limits | None = None
    speed_limit: Limits | None = None
    stall_torque: Limits | None = None
    torque_table: dict[str, Annotated[tuple[tuple[Number, Gain], ...], Field(min_length=1)]] = {}
    armature: Gain | tuple[Gain, ...] | dict[str, Gain] | None = None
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


class Scan(Section):
    """A grid of points under the robot, which turns with its heading.

    Attributes:
        size: m ahead and across, with a point every `resolution`. x runs fastest, as in Isaac Lab.
        x: In place of that, the points' places ahead, m. y then runs fastest, as in legged_gym.
        y: Their places to the left.
        centre: Added to each point's place.
        fastest: The axis that runs fastest, if it is the other one.
        body: The body or site that carries the grid. By default, the trunk.
        offset: A point reads how far the ground is below that body, less this, m.
        above_lowest: A point reads how far the ground is above the lowest point instead.
    """

    size: tuple[Gain, Gain] | None = None
    resolution: Positive = 0.1
    x: ScanAxis | None = None
    y: ScanAxis | None = None
    centre: tuple[Number, Number] = (0.0, 0.0)
    fastest: Literal["x", "y"] | None = None
    body: str | None = None
    offset: Number = 0.5
    above_lowest: bool = False


class Inputs(Section):
    """What a network takes.

    Attributes:
        terms: In its order.
        history: How many readings of each term it sees; one count, or a table of them.
        layout: Whether those are grouped by `"term"` or by `"step"`.
        newest_first: Otherwise the oldest reading comes first.
    """

    terms: TermNames
    history: HistoryLength | dict[str, HistoryLength] = 1
    layout: Literal["term", "step"] = "term"
    newest_first: bool = False


class Encoder(Inputs):
    """A network in `file`, whose output the policy sees as the term `encoder`."""

    file: Path


class Observation(Inputs):
    """What the policy sees. The tables `scale`, `clip` and `joints` have terms for keys.

    Attributes:
        scale: A factor on a term, or on each of its numbers.
        clip: The ends between which a term is held, before it is scaled.
        scale_first: Scale each term, and then clip it.
        joints: Those that a term of the joints reads, if not all of them.
        fill: What the history holds at the start: the `"first"` reading, or `"zeros"`.
        quaternion: The order of the numbers in a term that holds one.
        clock: For the terms `clock`, `clock_sin` and `clock_cos`.
        scan: For the term `height_scan`.
        encoder: For the term `encoder`.
    """

    scale: dict[str, Numbers] = {}
    clip: dict[str, Bounds] = {}
    scale_first: bool = False
    joints: dict[str, tuple[str, ...]] = {}
    fill: Literal["first", "zeros"] = "first"
    quaternion: QuaternionOrder = "wxyz"
    clock: Clock | None = None
    scan: Scan | None = None
    encoder: Encoder | None = None

    @property
    def all_terms(self) -> tuple[str, ...]:
        """The policy's, and then those that only its encoder sees."""
        encoded = self.encoder.terms if self.encoder else ()
        return (*self.terms, *(term for term in dict.fromkeys(encoded) if term not in self.terms))


class Command(Section):
    """The ranges from which commands are drawn: m/s ahead, m/s to the left, and rad/s."""

    x: Ends = (-0.5, 1.0)
    y: Ends = (-0.3, 0.3)
    yaw: Ends = (-0.5, 0.5)


class Goal(Section):
    """The ranges from which a goal is drawn, in the base's frame: m, and perhaps rad."""

    x: Ends
    y: Ends
    z: Ends
    roll: Ends | None = None
    pitch: Ends | None = None
    yaw: Ends | None = None


class Task(Section):
    """What the robot is asked to do.

    Attributes:
        kind: `"velocity"`, `"tracking"`, `"reach"`, or the `module:Class` of a task of your own.
        seconds: The length of an episode, unless a clip sets that.
        command: For `"velocity"`.
        motion: For `"tracking"`, the clip: a CSV, `.npz` or ONNX file.
        fps: Its frames in a second, if it does not say.
        start: The second of the clip at which an episode starts.
        end: That at which it ends. By default, the last.
        joints: In the clip's order. By default, the model's for a CSV, and else the policy's.
        quaternion: The order of the numbers in a CSV's quaternion, if not `"xyzw"`.
        anchor: The body whose turn and place the terms compare with the clip's. By default, the
            trunk.
        start_from: The robot's default `"pose"`, as deploy code has it, or the `"clip"`.
        site: For `"reach"`, the site or body that must come to the goal. A payload hangs there.
        goal: Where goals lie.
        tolerance: How near it must come, m. By default a tenth of the goals' diagonal, within 1 to
            5 cm.
    """

    kind: str = "velocity"
    seconds: Seconds = 10.0
    command: Command = Command()
    motion: Path | None = None
    fps: Annotated[Float, within(FPS)] | None = None
    start: Gain = 0.0
    end: Positive | None = None
    joints: tuple[str, ...] | None = None
    quaternion: QuaternionOrder | None = None
    anchor: str | None = None
    start_from: Literal["pose", "clip"] = "pose"
    site: str | None = None
    goal: Goal | None = None
    tolerance: Positive | None = None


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

    @property
    def frames(self) -> tuple[str, ...]:
        """The sites or bodies that it names."""
        scanner = self.observation.scan.body if self.observation.scan else None
        return tuple(filter(None, [self.imu, scanner, self.task.anchor, self.task.site]))

    @property
    def files(self) -> list[Path]:
        """Those that it names."""
        encoder = self.observation.encoder.file if self.observation.encoder else None
        return [*filter(None, [self.model, self.policy, self.task.motion, encoder])]
