"""The tasks that a robot's file can name."""

from robust_gym.core.checks import check_choice
from robust_gym.evaluation.requirements import check_column, parse
from robust_gym.robots.io import own_code
from robust_gym.robots.io.description import Description
from robust_gym.robots.model.compiled import CompiledRobot
from robust_gym.robots.tasks.reach import Reach
from robust_gym.robots.tasks.task import Task
from robust_gym.robots.tasks.tracking.task import Tracking
from robust_gym.robots.tasks.velocity.task import Velocity
from robust_gym.robots.terrain.scene import check_reach

TASKS: dict[str, type[Task]] = {"velocity": Velocity, "tracking": Tracking, "reach": Reach}


def make_task(description: Description) -> Task:
    """The robot is compiled as its task needs it, and is that task's `compiled`."""
    kind = _task_class(description)
    for key in description.task.model_dump(exclude_defaults=True, exclude={"kind"}):
        if key not in kind.settings:
            raise ValueError(
                f"A task of the kind {description.task.kind!r} has no use for task.{key}. Its keys "
                f"are {', '.join(kind.settings)}."
            )
    task = kind(CompiledRobot(description, kind.is_floating))
    if not task.requirements:
        raise ValueError(
            f"{kind.__name__} has no requirements, so a robot that did nothing would pass. Give it "
            "some, such as ('error <= 0.05',)."
        )
    for requirement in parse(task.requirements):
        check_column(requirement.column, ["fell", "episode_return", *task.columns])
    if task.compiled.terrain:
        model = task.compiled.model_for(0)
        check_reach(task.compiled.terrain, model, task.reach_m(), description.obstacles)
    return task


def _task_class(description: Description) -> type[Task]:
    name = description.task.kind
    if ":" not in name:
        return TASKS[check_choice("task.kind", name, [*TASKS, "module:Class"])]
    found = own_code.find(name, description.modules)
    if not (isinstance(found, type) and issubclass(found, Task)):
        raise ValueError(f"task.kind {name!r} must be a subclass of robust_gym.robots.Task")
    return found
