"""A GIF of one policy in the nominal and the shifted world, side by side."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import gymnasium as gym
from PIL import Image, ImageDraw

from robust_gym._files import PathLike, replacing
from robust_gym.evaluation.policies import check_fit, name_of
from robust_gym.evaluation.rollouts import Actor
from robust_gym.perturbations.access import set_params
from robust_gym.perturbations.wrappers import with_params

PANEL_WIDTH, CAPTION_HEIGHT, MOST_FPS = 360, 40, 25


def record(
    policy: Any,
    make_env: Callable[[], gym.Env],
    shift: dict[str, Any],
    path: PathLike,
    seed: int,
    steps: int,
) -> None:
    """Play up to `steps` steps from one seed. A panel whose episode has ended stands still."""
    with with_params(make_env()) as nominal, with_params(make_env()) as shifted:
        if nominal.render_mode != "rgb_array":
            raise ValueError("env must render with render_mode='rgb_array' to be recorded")
        check_fit(name_of(policy), policy, nominal)
        set_params(shifted, **shift)
        fps = nominal.metadata.get("render_fps", MOST_FPS)
        stride = max(1, round(fps / MOST_FPS))
        title = ", ".join(f"{name}={value}" for name, value in shift.items())
        left = list(islice(_panels(policy, nominal, "nominal", seed, stride), steps // stride + 1))
        right = list(islice(_panels(policy, shifted, title, seed, stride), steps // stride + 1))

    frames = []
    for index in range(max(len(left), len(right))):
        frames.append(Image.new("RGB", (2 * PANEL_WIDTH + 4, left[0].height), "grey"))
        for offset, panels in (0, left), (PANEL_WIDTH + 4, right):
            frames[-1].paste(panels[min(index, len(panels) - 1)], (offset, 0))
    with replacing(path) as scratch:
        timing = {"duration": 1000 * stride / fps, "loop": 0}
        frames[0].save(scratch, "GIF", save_all=True, append_images=frames[1:], **timing)


def _panels(policy: Any, env: gym.Env, title: str, seed: int, stride: int) -> Iterator[Image.Image]:
    observation, act = env.reset(seed=seed)[0], Actor(policy, env, deterministic=True)
    total, step, over = 0.0, 0, False
    while True:
        if over or step % stride == 0:
            yield _panel(env.render(), f"{title}\nreturn {total:.4g}{', ended' * over}")
        if over:
            return
        observation, reward, terminated, truncated, _ = env.step(act([observation])[0])
        total, step, over = total + float(reward), step + 1, bool(terminated or truncated)


def _panel(pixels: Any, caption: str) -> Image.Image:
    scene = Image.fromarray(pixels)
    scene = scene.resize((PANEL_WIDTH, scene.height * PANEL_WIDTH // scene.width))
    panel = Image.new("RGB", (PANEL_WIDTH, scene.height + CAPTION_HEIGHT), "white")
    panel.paste(scene, (0, CAPTION_HEIGHT))
    ImageDraw.Draw(panel).text((6, 2), caption, "black", font_size=14)
    return panel
