"""A GIF of one policy in the nominal and a shifted world, side by side."""

import io
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from robust_gym._checks import INDEX, Range
from robust_gym._files import PathLike, claimed, write_bytes
from robust_gym.evaluation.evaluator import Evaluator
from robust_gym.evaluation.players import Player
from robust_gym.evaluation.simulator import EnvSource, Options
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
    options = Options(deterministic=deterministic)
    with claimed(output, overwrite), Evaluator(policy, env, options) as evaluator:
        write_bytes(output, side_by_side(evaluator, evaluator.players[0], shift, seed, steps))


def side_by_side(
    evaluator: Evaluator,
    player: Player,
    shift: Values,
    seed: int,
    steps: int,
    most_frames: int = 2000,
) -> bytes:
    """Show up to `steps` steps from one seed. A panel whose episode has ended stands still."""
    fps = evaluator.simulator.steps_per_second
    stride = max(1, round(fps / MOST_FPS), steps // most_frames)

    def film(params: Values, title: str) -> list[Image.Image]:
        shown = range(0, steps + 1, stride)
        row, trace, frames = evaluator.simulator.watch(player.actor, params, seed, shown, steps)
        panels = []
        for step, pixels in frames.items():
            total = trace["return"].iloc[step - 1] if step else 0.0
            ended = ", ended" * (step == row["length"] and (step < steps or row["terminated"]))
            panels.append(_panel(pixels, f"{title}\nreturn {total:.4g}{ended}"))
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


def _short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _panel(pixels: np.ndarray, caption: str) -> Image.Image:
    scene = Image.fromarray(pixels)
    scene = scene.resize((PANEL_WIDTH, scene.height * PANEL_WIDTH // scene.width))
    panel = Image.new("RGB", (PANEL_WIDTH, scene.height + CAPTION_HEIGHT), "white")
    panel.paste(scene, (0, CAPTION_HEIGHT))
    ImageDraw.Draw(panel).text((6, 2), caption, "black", font_size=14)
    return panel
