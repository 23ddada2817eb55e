"""Recorded episodes as one moving picture."""

import io
import math
from collections.abc import Sequence
from typing import NamedTuple

from PIL import Image, ImageDraw

from robust_gym.evaluation.simulator import Recording

PANEL_WIDTH, GAP, CAPTION_HEIGHT, FONT_SIZE = 360, 4, 46, 17
MOST_FPS, PAUSE_MS = 25, 1500
_ALARM = "#b3261e"


class Take(NamedTuple):
    """One panel. If it `fails`, its last frame says so. `score` is the signal that it shows."""

    title: str
    recording: Recording
    fails: bool = False
    score: str = "return"


class Cut(NamedTuple):
    """The steps that a film shows, how long it shows each, and how many times too fast that is."""

    steps: list[int]
    frame_ms: float
    speed: float


def cut(first: int, last: int, steps_per_second: float, most_frames: int) -> Cut:
    """At its true speed where that leaves ten frames a second, and otherwise faster."""
    stride = max(1, round(steps_per_second / MOST_FPS), math.ceil((last - first) / most_frames))
    true_ms = 1000 * stride / steps_per_second
    frame_ms = min(true_ms, max(100.0, 1000 / steps_per_second))
    return Cut([*range(first, last, stride), last], frame_ms, true_ms / frame_ms)


def side_by_side(takes: Sequence[Take], steps: Sequence[int]) -> list[Image.Image]:
    """A frame for each step, until every take is over. A take that is over stands still."""
    longest = max(take.recording.row["length"] for take in takes)
    frames = []
    for step in dict.fromkeys(min(step, longest) for step in steps):
        panels = [_panel(take, step) for take in takes]
        size = len(panels) * (PANEL_WIDTH + GAP) - GAP, panels[0].height
        frames.append(Image.new("RGB", size, "grey"))
        for place, panel in enumerate(panels):
            frames[-1].paste(panel, (place * (PANEL_WIDTH + GAP), 0))
    return frames


def _panel(take: Take, step: int) -> Image.Image:
    row, trace, frames, *_ = take.recording
    shown = max((each for each in frames if each <= step), default=min(frames))
    is_last = shown == row["length"]
    status = f"step {shown:,}"
    if is_last and math.isnan(row["episode_return"]):
        status += ", diverged"
    elif shown:
        status += f", {take.score} {trace[take.score].iloc[shown - 1]:.4g}"
        if is_last and (take.fails or row["terminated"]):
            status += ", failed" if take.fails else ", ended"
    caption = f"{take.title}\n{status}"
    is_alarmed = take.fails and is_last

    scene = Image.fromarray(frames[shown])
    scene = scene.resize((PANEL_WIDTH, scene.height * PANEL_WIDTH // scene.width))
    panel = Image.new("RGB", (PANEL_WIDTH, scene.height + CAPTION_HEIGHT), "white")
    panel.paste(scene, (0, CAPTION_HEIGHT))
    pen = ImageDraw.Draw(panel)
    if is_alarmed:
        pen.rectangle((0, 0, PANEL_WIDTH, CAPTION_HEIGHT), _ALARM)
    pen.text((6, 2), caption, "white" if is_alarmed else "black", font_size=FONT_SIZE)
    return panel


def as_animation(frames: Sequence[Image.Image], timing: Cut, kind: str = "GIF") -> bytes:
    """It pauses on its last frame, and then starts again."""
    file, durations = io.BytesIO(), [round(timing.frame_ms)] * (len(frames) - 1) + [PAUSE_MS]
    frames[0].save(file, kind, save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return file.getvalue()


def as_png(frame: Image.Image) -> bytes:
    png = io.BytesIO()
    frame.save(png, "PNG")
    return png.getvalue()
