"""A picture of the log against the model."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from robust_gym.calibration.report import traces
from robust_gym.calibration.report.traces import JointTraces, Panel
from robust_gym.evaluation.report import plots

_LOOKS = {  # the colour, the dashes and the width
    traces.LOGGED: ("0.65", "-", 3.5),
    traces.BEFORE: (plots.colour(1), "--", 1.3),
    traces.AFTER: (plots.colour(0), "-", 1.3),
}


def draw(joints: list[JointTraces]) -> Figure:
    """Two panels for each joint, side by side."""
    note = f"Position: {traces.CLOSE_UP}\nError: {traces.THROUGHOUT}"
    columns = 2 if len(joints) < 4 else 4
    figure, axes = plots.panels(2 * len(joints), note, columns=columns, height=2.0)
    for each, left, right in zip(joints, axes[::2], axes[1::2], strict=True):
        handles = _draw(left, each.joint, "position", each.position)
        _draw(right, each.joint, "error", each.error)
        right.set_ylim(bottom=0)
    for ax in axes[-columns:]:
        ax.set_xlabel("time (s)")
    plots.add_legend(figure, handles)
    return figure


def _draw(ax: Axes, joint: str, quantity: str, panel: Panel) -> dict[str, Line2D]:
    ax.set_title(plots.literal(joint), fontsize="medium", loc="left")
    ax.set_ylabel(f"{quantity} ({panel.unit})")
    handles = {}
    for name, values in panel.lines.items():
        ink, dashes, width = _LOOKS[name]
        (handles[name],) = ax.plot(panel.time, values, color=ink, linestyle=dashes, linewidth=width)
    return handles
