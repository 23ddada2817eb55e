"""Single episodes, played again to be watched step by step or filmed."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from robust_gym.core.checks import INDEX, Range
from robust_gym.core.files import PathLike, write_bytes
from robust_gym.core.run_folder import writing
from robust_gym.evaluation.play import film
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.simulator import HIDDEN, EnvSource, Options, Row
from robust_gym.parameters.knobs import Values

MOST_FRAMES = 300
LONGEST_TITLE = 40  # letters
STEPS = Range(1, 2000, integer=True)


@dataclass(frozen=True, repr=False)
class Replay:
    """What `replay` saw.

    Attributes:
        trace: A row for each step: `step`, `reward`, `return`, and the simulator's own signals.
        row: The episode's row, as a sweep has it.
        params: Its world.
        seed: What it was reset with.
    """

    trace: pd.DataFrame
    row: Row
    params: Values
    seed: int
    _policy: object
    _env: EnvSource
    _options: Options

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Play it once more, and write it as a GIF. A long episode is sped up.

        Raises:
            OSError: The env cannot draw.
        """
        if Path(path).suffix.lower() != ".gif":
            raise ValueError(f"path must name a .gif file, got {str(path)!r}")
        with (
            writing(path, overwrite) as draft,
            Evaluator(self._policy, self._env, self._options) as played,
        ):
            simulator, actor = played.simulator, played.players[0].actor
            cut = film.cut(0, self.row["length"], simulator.steps_per_second, MOST_FRAMES)
            recording = simulator.watch(actor, self.params, self.seed, set(cut.steps))
            frames = film.side_by_side([film.Take(_title_of(self.params), recording)], cut.steps)
            write_bytes(draft, film.as_animation(frames, cut))

    def view(self) -> None:
        """Show a robot's episode in MuJoCo's viewer, over and over, until its window is closed.

        Raises:
            OSError: There is no screen.
        """
        with Evaluator(self._policy, self._env, self._options) as played:
            played.simulator.view(played.players[0].actor, self.params, self.seed)

    def __repr__(self) -> str:
        width = max(map(len, self.row))
        shown = {k: f"{v:.6g}" if isinstance(v, float) else v for k, v in self.row.items()}
        return "\n".join(f"{name:{width}}  {value}" for name, value in shown.items())


def replay(
    policy: object,
    env: EnvSource,
    params: Values | None = None,
    seed: int = 0,
    *,
    deterministic: bool = True,
    max_episode_steps: int | None = None,
    info_keys: Iterable[str] = (),
) -> Replay:
    """Play one episode, and keep every step of it.

    Args:
        policy: One policy, as for `sweep`, whose other arguments these are.
        env: An id, a function that makes an env, or a robot.
        params: The world. By default, the nominal one.
        seed: What the episode is reset with.
    """
    seed = INDEX.check("seed", seed)
    options = Options(
        deterministic=deterministic, info_keys=info_keys, max_episode_steps=max_episode_steps
    )
    with Evaluator(policy, env, options) as evaluator:
        if len(evaluator.players) > 1:
            raise ValueError(f"policy must be one policy, got {len(evaluator.players)}")
        simulator = evaluator.simulator
        params = simulator.knobs.check(params or {})
        simulator.check(params)
        recording = simulator.watch(evaluator.players[0].actor, params, seed)
    row = {name: value for name, value in recording.row.items() if name not in (*HIDDEN, "episode")}
    return Replay(recording.trace, row, params, seed, policy, env, options)


def record(
    policy: object,
    env: EnvSource,
    shift: Values,
    output: PathLike,
    *,
    steps: int = 500,
    seed: int = 0,
    deterministic: bool = True,
    overwrite: bool = False,
) -> None:
    """Write a GIF of a policy in the nominal and a shifted world, side by side.

    Args:
        policy: As for `sweep`.
        env: An id, or a function that makes an env with `render_mode="rgb_array"`.
        shift: The parameters of the shifted world.
        output: The file to write.
        steps: The most steps to show, up to 2,000.
        seed: Both episodes are reset with it.
        deterministic: Passed to `predict`.
        overwrite: Replace `output` if it exists.

    Raises:
        OSError: There is no OpenGL context to render in.
    """
    steps, seed = STEPS.check("steps", steps), INDEX.check("seed", seed)
    options = Options(deterministic=deterministic)
    with writing(output, overwrite) as draft, Evaluator(policy, env, options) as evaluator:
        simulator, actor = evaluator.simulator, evaluator.players[0].actor
        cut = film.cut(0, steps, simulator.steps_per_second, most_frames=steps)
        shifted = simulator.watch(actor, shift, seed, set(cut.steps), steps)
        nominal = simulator.watch(actor, {}, seed, set(cut.steps), steps)
        takes = [film.Take("nominal", nominal), film.Take(_title_of(shift), shifted)]
        write_bytes(draft, film.as_animation(film.side_by_side(takes, cut.steps), cut))


def _title_of(params: Values) -> str:
    values = ", ".join(f"{name}={_short(value)}" for name, value in params.items())
    return (values or "nominal") if len(values) <= LONGEST_TITLE else "shifted"


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
