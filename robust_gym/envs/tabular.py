"""The four tabular ids."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from robust_gym.core.checks import COUNT, NON_NEGATIVE, PROBABILITY, check_choice
from robust_gym.envs.base import RobustEnv
from robust_gym.parameters.knobs import Values
from robust_gym.parameters.param import Choice, Knob
from robust_gym.perturbations.physics.base import Physics
from robust_gym.tabular import TabularEnv, TabularMDP, worst_case_mdp
from robust_gym.tabular.model import problems
from robust_gym.uncertainty.rows import DIVERGENCES
from robust_gym.uncertainty.sets import SUPPORTS, Uncertainty

ADVERSARY = {
    "radius": Knob(0.0, NON_NEGATIVE, live=False),
    "divergence": Knob("tv", Choice(DIVERGENCES), live=False),
    "support": Knob("nominal", Choice(SUPPORTS), live=False),
}
COLOURS = {
    "S": (240, 228, 66),
    "F": (222, 236, 247),
    "H": (45, 55, 72),
    "C": (45, 55, 72),
    "G": (0, 158, 115),
}
AGENT_COLOUR, CELL_PIXELS = (213, 94, 0), 40


@lru_cache(maxsize=16)  # a sweep makes many envs of one world
def _build(
    problem: Callable[..., TabularMDP],
    arguments: tuple,
    radius: float,
    divergence: str,
    support: str,
) -> TabularMDP:
    mdp = problem(*arguments)
    return worst_case_mdp(mdp, Uncertainty(divergence, radius, support=support)) if radius else mdp


class TablePhysics(Physics["ProblemEnv"]):
    """A tabular problem's physics is its table."""

    def __init__(self, env: "ProblemEnv") -> None:
        super().__init__(env)
        self.knobs = {**env.shifts, **ADVERSARY}

    def check(self, values: Values) -> None:
        Uncertainty(**{name: values[name] for name in ADVERSARY})

    def _after_writing(self, env: "ProblemEnv") -> None:
        env._load(env._mdp_for({name: self.value(name) for name in self.knobs}))


class ProblemEnv(TabularEnv):
    """A named problem, drawn as its `desc`. Subclasses give the problem and its parameters."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012
    shifts: ClassVar[Mapping[str, Knob]]
    desc: problems.Layout
    problem: Callable[..., TabularMDP]
    fixed_arguments: tuple = ()

    def __init__(self, render_mode: str | None = None) -> None:
        self.render_mode = render_mode and check_choice("render_mode", render_mode, ["rgb_array"])
        super().__init__(
            self._mdp_for({k: knob.nominal for k, knob in TablePhysics(self).knobs.items()})
        )

    def _mdp_for(self, values: Values) -> TabularMDP:
        arguments = (*self.fixed_arguments, *(values[name] for name in self.shifts))
        return _build(type(self).problem, arguments, *(values[name] for name in ADVERSARY))

    def _load(self, mdp: TabularMDP) -> None:
        super()._load(mdp)
        if not self._ends_at_its_horizon:  # left to TimeLimit, so that it can be lengthened
            self._max_episode_steps = None

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self.mdp._timed and self._time >= self.mdp.horizon and not self._ends_at_its_horizon:
            raise ValueError(
                f"This episode has outlasted the {self.mdp.horizon} steps that the adversary plans "
                "for. Give gym.make a horizon equal to max_episode_steps."
            )
        return super().step(action)

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        colours = np.array([[COLOURS[cell] for cell in row] for row in self.desc], np.uint8)
        image = colours.repeat(CELL_PIXELS, axis=0).repeat(CELL_PIXELS, axis=1)
        image[::CELL_PIXELS] = image[:, ::CELL_PIXELS] = 255
        row, column = divmod(self._state or 0, len(self.desc[0]))
        y, x = (np.indices(image.shape[:2]) + 0.5) / CELL_PIXELS
        image[np.hypot(y - row - 0.5, x - column - 0.5) < 0.3] = AGENT_COLOUR
        return image


class RobustProblemEnv(RobustEnv, ProblemEnv):
    def _make_physics(self) -> Physics:
        return TablePhysics(self)

    def _next_mdp(self) -> TabularMDP:
        return self._mdp_for(self.get_params())


class RobustFrozenLakeEnv(RobustProblemEnv):
    """The ORBIT paper's lake. `desc` is a map of your own, as rows of S, F, H and G."""

    problem = staticmethod(problems.frozen_lake)
    shifts: ClassVar = {
        "action_reversal": Knob(0.0, PROBABILITY, usual=(0.0, 0.2)),
        "slip": Knob(0.1, PROBABILITY, usual=(0.0, 0.3)),
    }

    def __init__(self, desc: Sequence[str] | None = None, **kwargs: Any) -> None:
        self.desc = problems.LAKE if desc is None else _checked_map(desc)
        self.fixed_arguments = (self.desc,)
        super().__init__(**kwargs)


def _checked_map(desc: Sequence[str]) -> problems.Layout:
    lines = desc.split() if isinstance(desc, str) else desc
    rows = tuple("".join(np.array(list(line)).astype(str)).strip().upper() for line in lines)
    letters = set("".join(rows))
    if len(set(map(len, rows))) != 1 or not {"S", "G"} <= letters <= set("SFHG"):
        raise ValueError(
            f"desc must be rows of equal length made of S, F, H and G, with an S and a G: {desc!r}"
        )
    return rows


class RobustCliffWalkingEnv(RobustProblemEnv):
    """Gymnasium's cliff, with a chance of slipping sideways.

    `horizon` is the length of episode that its adversary plans for.
    """

    problem, desc = staticmethod(problems.cliff_walking), problems.CLIFF
    shifts: ClassVar = {"slip": Knob(0.001, PROBABILITY, usual=(0.0, 0.3))}
    _ends_at_its_horizon = False

    def __init__(
        self, render_mode: str | None = None, *, horizon: int = 100, **kwargs: Any
    ) -> None:
        self.fixed_arguments = (COUNT.check("horizon", horizon),)
        super().__init__(render_mode, **kwargs)


class RobustChainEnv(RobustProblemEnv):
    """The ORBIT paper's five-state problem."""

    problem, desc = staticmethod(problems.chain), ("SFFHG",)
    shifts: ClassVar = {"shift": Knob(0.0, PROBABILITY, usual=(0.0, 1.0))}


class RobustRareStateEnv(RobustProblemEnv):
    """The ORBIT paper's problem in which the state that matters is seldom seen."""

    problem, desc = staticmethod(problems.rare_state), ("SFFGHG",)
    shifts: ClassVar = {"reach_prob": Knob(0.1, PROBABILITY, usual=(0.05, 0.2))}
