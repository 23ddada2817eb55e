"""A robot: its model, how its policy is wired to it, and its task."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from robust_gym.core.expressions import Expression
from robust_gym.core.files import PathLike, write_text
from robust_gym.core.run_folder import writing
from robust_gym.evaluation.simulator import Options
from robust_gym.parameters.spans import Span
from robust_gym.policies.actor import Actor
from robust_gym.policies.files import FilePolicy, load_policy
from robust_gym.robots.diagnosis.search import diagnose
from robust_gym.robots.faults.table import RobotFaults
from robust_gym.robots.io.description import Description
from robust_gym.robots.io.toml_file import as_toml
from robust_gym.robots.io.trainers import own_description
from robust_gym.robots.sim.env import RobotEnv
from robust_gym.robots.sim.simulation import Simulation, episode_steps
from robust_gym.robots.sim.simulator import RobotSimulator
from robust_gym.robots.sim.wiring import Wiring
from robust_gym.robots.tasks.kinds import make_task


class Robot:
    """Goes wherever an env does. `robust_gym.robots.load` makes one.

    Attributes:
        description: How it is wired. It never changes.
        name: What reports call it.
    """

    made_by: Expression | None = None

    def __init__(self, description: Description, name: str = "robot") -> None:
        self.description, self.name = description, name
        self.task = make_task(description)
        self.compiled, self.wiring = self.task.compiled, Wiring(self.task)

    def __reduce__(self) -> tuple[type, tuple[Description, str]]:
        """A worker reads the same files again."""
        return Robot, (self.description, self.name)

    def __repr__(self) -> str:
        return f"Robot({self.name!r}, {len(self.compiled.joints)} joints)"

    @cached_property
    def parameters(self) -> RobotFaults:
        """Its `knobs`, their `nominal` values and their `usual_ranges`."""
        return RobotFaults(self.task)

    @cached_property
    def policy(self) -> FilePolicy:
        """The network in its policy file. It goes wherever a policy does."""
        if self.description.policy is None:
            raise ValueError(
                f"The robot {self.name!r} has no policy. Give its ONNX or TorchScript file as "
                "`policy`, to `load` or in its TOML."
            )
        return load_policy(self.description.policy)

    def with_description(self, description: Description) -> "Robot":
        """A robot of the same name that is wired another way."""
        return Robot(description, self.name)

    def save(self, path: PathLike, overwrite: bool = False) -> None:
        """Write its description as TOML. That names the model and the policy by relative paths."""
        path = Path(path).expanduser()
        if path.suffix.lower() != ".toml":
            raise ValueError(f"path must end in .toml, got {str(path)!r}")
        with writing(path, overwrite) as draft:
            write_text(draft, as_toml(self.description, path.parent))

    def env(
        self,
        render_mode: str | None = None,
        max_episode_steps: int | None = None,
        **params: float | None,
    ) -> RobotEnv:
        """A Gymnasium env, whose `reset(seed=s)` starts the episode that a sweep plays with `s`.

        Args:
            render_mode: None or `"rgb_array"`.
            max_episode_steps: In place of the task's length.
            **params: Starting values, as for `set_params`.
        """
        return RobotEnv(self._lasting(max_episode_steps), render_mode, max_episode_steps, **params)

    def simulation(
        self, lanes: int, spans: Sequence[Span], most_steps: int | None, threads: int
    ) -> Simulation:
        """Lanes to train in, whose worlds lie within `spans`. What they do not need costs time."""
        latency_ms = max((span.high for span in spans if span.name == "latency_ms"), default=0)
        has_stairs = any(span.name == "stairs_m" for span in spans)
        wiring = self._lasting(most_steps).wiring
        return Simulation(wiring, lanes, most_steps, latency_ms, threads, has_stairs)

    def simulator(self, options: Options) -> RobotSimulator:
        robot = self._lasting(options.max_episode_steps)
        return RobotSimulator(self.name, robot.wiring, options, robot._wiring_for, diagnose)

    def _lasting(self, steps: int | None) -> "Robot":
        """This robot, with a task that judges episodes of this length."""
        if not steps or steps == episode_steps(self.task, None):
            return self
        steps = episode_steps(self.task, Options(max_episode_steps=steps).max_episode_steps)
        settings = self.task.settings_for(steps * self.description.control_dt)
        return self.with_description(_with_task(self.description, settings)) if settings else self

    def _wiring_for(self, actor: Actor) -> Wiring:
        return self.wired_for(actor).wiring

    def wired_for(self, policy: object) -> "Robot":
        """This robot, unless `policy` is another's network whose own files wire it otherwise."""
        given = self.description
        if not isinstance(policy, FilePolicy) or policy.path.resolve() == given.policy:
            return self
        own = own_description(policy, self.compiled)
        keys = "control_dt", "joints", "imu", "action", "observation"
        differing = [key for key in keys if own and getattr(own, key) != getattr(given, key)]
        if own is None or not (differing or own.task != given.task):
            return self
        if differing and given.policy is None:
            raise ValueError(
                f"The files of {policy.path} give it another {differing[0]} than the robot "
                f"{self.name!r} has: {getattr(own, differing[0])}, against "
                f"{getattr(given, differing[0])}. Give the robot the policy that its wiring is for."
            )
        if own.observation.scan and not given.observation.scan:
            raise ValueError(
                f"{policy.path} reads a height scan, whose faults would go untested, since the "
                f"robot {self.name!r} has none. Load the robot from that policy's files."
            )
        return self.with_description(_with_task(own, self.task.settings_for(self.task.seconds)))


def _with_task(description: Description, settings: dict[str, object]) -> Description:
    return description.model_copy(update={"task": description.task.model_copy(update=settings)})
