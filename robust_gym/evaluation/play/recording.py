"""A GIF of one policy in the nominal and a shifted world, side by side."""

from robust_gym.core.checks import INDEX, Range
from robust_gym.core.files import PathLike, write_bytes
from robust_gym.core.run_folder import writing
from robust_gym.evaluation.play import film
from robust_gym.evaluation.play.evaluator import Evaluator
from robust_gym.evaluation.simulator import EnvSource, Options
from robust_gym.parameters.knobs import Values

LONGEST_TITLE = 40  # letters
STEPS = Range(1, 2000, integer=True)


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
        shifted, nominal = (
            film.Take(title_of(params), simulator.watch(actor, params, seed, set(cut.steps), steps))
            for params in (shift, {})
        )
        write_bytes(draft, film.as_animation(film.side_by_side([nominal, shifted], cut.steps), cut))


def title_of(params: Values) -> str:
    values = ", ".join(f"{name}={_short(value)}" for name, value in params.items())
    return (values or "nominal") if len(values) <= LONGEST_TITLE else "shifted"


def _short(value: object) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)
