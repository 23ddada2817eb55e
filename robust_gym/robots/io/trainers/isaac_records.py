"""The parts of Isaac Lab's `params/env.yaml` that wire a policy, and its IO descriptors as those.

The rest of that file is about training: rewards, events, terrain and the viewer.
"""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, InstanceOf, NonNegativeInt

from robust_gym.robots.io.description import MOST_HISTORY, SIM_DT, within
from robust_gym.robots.io.trainers.source import Count, Keys, Record
from robust_gym.robots.io.validation import validated

Ends = tuple[float, float]
ByJoint = float | dict[str, float] | None  # a table's keys are regular expressions
Patterns = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)
]
HistoryLength = Annotated[int, Field(ge=0, le=MOST_HISTORY)]


def bare_name(path: object) -> str:
    """That of a function or a class, without its module."""
    return str(path).replace(":", ".").split(".")[-1]


Name = Annotated[str, BeforeValidator(bare_name)]


class Part(BaseModel):
    """Unlike a `Record`, it has other keys, which do not reach the policy."""


class Actuator(Record):
    """Isaac Lab 3 renamed the limits. `X1` to `Y1` are the curve of unitree_rl_lab's motors."""

    class_type: Name
    joint_names_expr: Patterns
    stiffness: ByJoint = None
    damping: ByJoint = None
    armature: ByJoint = None
    effort_limit: ByJoint = None
    effort_limit_sim: ByJoint = None
    actuator_effort_limit: ByJoint = None
    joint_effort_limit: ByJoint = None
    velocity_limit: ByJoint = None
    velocity_limit_sim: ByJoint = None
    actuator_velocity_limit: ByJoint = None
    joint_velocity_limit: ByJoint = None
    saturation_effort: ByJoint = None
    joint_parameter_lookup: tuple[tuple[float, float, float], ...] = ()  # angle, ratio and torque
    X1: float | None = None
    X2: float | None = None
    Y1: float | None = None
    # An audit shifts friction and delay itself, from the model's own.
    friction: object = None
    dynamic_friction: object = None
    viscous_friction: object = None
    min_delay: object = None
    max_delay: object = None
    control_mode: object = None
    Y2: object = None
    Fs: object = None
    Fd: object = None
    Va: object = None


class RigidProps(Part):
    disable_gravity: bool | None = None


class Spawn(Part):
    rigid_props: RigidProps | None = None


class Start(Part):
    rot: tuple[float, float, float, float] = (1, 0, 0, 0)
    joint_pos: dict[str, float] = {}


class Articulation(Part):
    spawn: Spawn = Spawn()
    init_state: Start
    actuators: dict[str, Keys]


class Scene(Record, extra="allow"):
    robot: Articulation


class Sim(Part):
    dt: Annotated[float, within(SIM_DT, "s")]


class Action(Record):
    class_type: Name
    joint_names: Patterns
    scale: float | dict[str, float] = 1.0
    offset: float | dict[str, float] = 0.0
    clip: dict[str, Ends] | None = None
    preserve_order: bool = False
    use_default_offset: bool = True
    chunk_length: Annotated[int, Field(ge=1, le=1)] = 1
    interpolate: object = None
    asset_name: object = None
    debug_vis: object = None


class Entity(Part):
    name: str = "robot"
    joint_names: Patterns | None = None
    joint_ids: tuple[NonNegativeInt, ...] | InstanceOf[slice] | None = None
    preserve_order: bool = False


class Params(Record):
    asset_cfg: Entity = Entity()
    wheel_asset_cfg: Entity | None = None
    sensor_cfg: Entity = Entity(name="height_scanner")
    offset: float = 0.5
    period: float | None = None
    command_name: str | None = None
    action_name: None = None
    make_quat_unique: object = None  # our `base_quat` always has a `w` that is not negative


class Term(Record):
    func: Name
    params: Params = Params()
    clip: Ends | None = None
    scale: float | tuple[float, ...] | None = None
    history_length: HistoryLength | None = None
    flatten_history_dim: bool = True
    modifiers: Annotated[tuple[object, ...], Field(max_length=0)] | None = None
    noise: object = None


class Group(Record, extra="allow"):
    """Its other keys are its terms."""

    concatenate_terms: bool = True
    history_length: HistoryLength | None = None
    flatten_history_dim: bool = True
    concatenate_dim: object = None
    enable_corruption: object = None


class Grid(Part):
    func: Name
    size: Ends
    resolution: float
    ordering: str = "xy"


class Offset(Part):
    pos: tuple[float, float, float] = (0, 0, 0)


class Scanner(Part):
    prim_path: str
    pattern_cfg: Grid
    offset: Offset = Offset()
    attach_yaw_only: bool | None = None
    ray_alignment: str | None = None


class Command(Part):
    """`limit_ranges` are those that unitree_rl_lab's curriculum ends with."""

    class_type: Name
    ranges: dict[str, Ends | None] = {}
    limit_ranges: dict[str, Ends | None] = {}
    body_name: str | None = None
    make_quat_unique: bool = False
    motion_file: str | None = None
    anchor_body_name: str | None = None


class Env(Part):
    sim: Sim
    decimation: Count
    scene: Scene
    observations: dict[str, Keys | None]
    actions: dict[str, Keys | None]
    commands: dict[str, Command | None] | None = None


class Agent(Part):
    """rsl_rl's `params/agent.yaml`."""

    clip_actions: float | None = None
    obs_groups: dict[str, list[str]] | None = None


class Joints(Part):
    joint_names: tuple[str, ...]
    default_joint_pos: tuple[float, ...]
    default_joint_stiffness: tuple[float, ...]
    default_joint_damping: tuple[float, ...]
    default_joint_armature: tuple[float, ...]


class Articulations(Part):
    robot: Joints


class Described(Part):
    """An action or a term, in the IO descriptors."""

    full_path: str
    joint_names: tuple[str, ...] | None = None
    scale: float | tuple[float, ...] = 1.0
    offset: float | tuple[float, ...] = 0.0
    clip: tuple[Ends, ...] | None = None
    overloads: Keys = {}


class Timing(Part):
    decimation: Count
    physics_dt: float


class Descriptors(Part):
    articulations: Articulations
    actions: tuple[Described, ...]
    observations: dict[str, tuple[Described, ...]]
    scene: Timing

    def as_env(self) -> Env:
        """They give no commands, and no gains for an actuator that runs outside the simulator."""
        robot = self.articulations.robot
        if not any(robot.default_joint_stiffness):
            raise ValueError(
                "The descriptors give every joint a stiffness of 0, as they do for explicit "
                "actuators. Give the run's folder, whose params/env.yaml has the gains."
            )

        def table(values: Any, names: tuple[str, ...] | None = robot.joint_names) -> object:
            is_listed = isinstance(values, tuple)
            return dict(zip(names or (), values, strict=False)) if is_listed else values

        def action(each: Described) -> Keys:
            keys = {
                k: table(getattr(each, k), each.joint_names) for k in ("scale", "offset", "clip")
            }
            joints = {"joint_names": each.joint_names, "preserve_order": True}
            return {"class_type": each.full_path, "use_default_offset": False, **joints, **keys}

        def term(each: Described) -> Keys:
            joints = {"joint_names": each.joint_names, "preserve_order": True}
            return {"func": each.full_path, "params": {"asset_cfg": joints}, **each.overloads}

        gains = "stiffness", "damping", "armature"
        motors = {key: table(getattr(robot, f"default_joint_{key}")) for key in gains}
        motors |= {"class_type": "ImplicitActuator", "joint_names_expr": robot.joint_names}
        start = {"joint_pos": table(robot.default_joint_pos)}
        keys = {
            "sim": {"dt": self.scene.physics_dt},
            "decimation": self.scene.decimation,
            "scene": {"robot": {"init_state": start, "actuators": {"all": motors}}},
            "actions": {str(place): action(each) for place, each in enumerate(self.actions)},
            "observations": {
                group: {str(place): term(each) for place, each in enumerate(terms)}
                for group, terms in self.observations.items()
            },
        }
        return validated(Env, keys)
