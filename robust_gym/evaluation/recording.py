"""A GIF of one policy in the nominal and a shifted world, side by side."""

import io
import warnings
from typing import Any

from PIL import Image, ImageDraw

from robust_gym._checks import INDEX, Range
from robust_gym._files import PathLike, claimed, write_bytes
from robust_gym.evaluation.envs import EnvSource
from robust_gym.evaluation.episodes import Episode
from robust_gym.evaluation.evaluator import Evaluator
from robust_gym.evaluation.policies import Run
from robust_gym.parameters.knobs import Values

PANEL_WIDTH, CAPTION_HEIGHT, MOST_FPS = 360, 40, 25
LONGEST_TITLE = 50  # letters
STEPS = Range(1, 2000, integer=True)


def record(
    policy: Any,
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
    with claimed(output, overwrite), Evaluator(policy, env, deterministic=deterministic) as player:
        write_bytes(output, side_by_side(player, player.runs[0], shift, seed, steps))


def side_by_side(
    evaluator: Evaluator, run: Run, shift: Values, seed: int, steps: int, most_frames: int = 2000
) -> bytes:
    """Play up to `steps` steps from one seed. A panel whose episode has ended stands still."""
    fps = evaluator.probe.metadata.get("render_fps") or MOST_FPS
    stride = max(1, round(fps / MOST_FPS), steps // most_frames)

    def film(params: Values, title: str) -> list[Image.Image]:
        panels = []

        def look(episode: Episode) -> bool:
            if episode.is_over or episode.length % stride == 0:
                caption = f"{title}\nreturn {episode.total:.4g}{', ended' * episode.is_over}"
                panels.append(_panel(_render(episode), caption))
            return episode.length < steps

        evaluator.watch(run, params, seed, look)
        return panels

    values = ", ".join(f"{name}={_short(value)}" for name, value in shift.items())
    right = film(shift, values if len(values) <= LONGEST_TITLE else "shifted")
    left = film({}, "nominal")
    frames = []
    for index in range(max(len(left), len(right))):
        frames.append(Image.new("RGB", (2 * PANEL_WIDTH + 4, left[0].height), "grey"))
        for offset, panels in (0, left), (PANEL_WIDTH + 4, right):
            frames[-1].paste(panels[min(index, len(panels) - 1)], (offset, 0))
    gif, milliseconds = io.BytesIO(), 1000 * stride / fps
    frames[0].save(
        gif, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0
    )
    return gif.getvalue()


def _render(episode: Episode) -> Any:
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="glfw")  # the error below says it better
            return episode.env.render()
    except Exception as error:  # each OpenGL backend has errors of its own
        if "gl" not in f"{error!r}".lower():
            raise
        raise OSError(
            f"Cannot render, for want of an OpenGL context ({str(error).splitlines()[0]}). "
            "With no screen, set MUJOCO_GL=egl or MUJOCO_GL=osmesa."
        ) from error


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _panel(pixels: Any, caption: str) -> Image.Image:
    scene = Image.fromarray(pixels)
    scene = scene.resize((PANEL_WIDTH, scene.height * PANEL_WIDTH // scene.width))
    panel = Image.new("RGB", (PANEL_WIDTH, scene.height + CAPTION_HEIGHT), "white")
    panel.paste(scene, (0, CAPTION_HEIGHT))
    ImageDraw.Draw(panel).text((6, 2), caption, "black", font_size=14)
    return panel
