"""An audit as one HTML file, with its pictures inside it."""

import base64
import io
from typing import Any, NamedTuple

import gymnasium as gym
import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from robust_gym.analysis import plots, words
from robust_gym.analysis.failure import Failure
from robust_gym.analysis.findings import Audit
from robust_gym.analysis.sensitivity import UNCLEAR
from robust_gym.evaluation import recording
from robust_gym.evaluation.evaluator import Evaluator
from robust_gym.evaluation.players import Player
from robust_gym.evaluation.plots import Scale, colour
from robust_gym.evaluation.statistics import metric_values

MOST_CURVES, MOST_FRAMES, MOST_STEPS = 36, 60, 1000


class Film(NamedTuple):
    """A GIF's address, or why there is none."""

    source: str = ""
    excuse: str = ""


def render(audit: Audit, evaluator: Evaluator) -> str:
    loader = jinja2.PackageLoader(__package__, "templates")
    templates = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": words.number, "percent": words.percent, "picture": _picture}
    findings = audit.policies.items()
    return templates.get_template("audit.html").render(
        audit=audit,
        settings=audit.curves.settings,
        noun=audit._criterion.metric.noun,
        unclear=UNCLEAR,
        colours={name: colour(index) for index, name in enumerate(audit.policies)},
        curves=_curves(audit),
        breaks=audit.breaking_points.dropna(subset="first_fail").to_dict("records"),
        films={
            name: _film(evaluator, player, found.failure)
            for player, (name, found) in zip(evaluator.players, findings, strict=True)
        },
        replays={name: _replay(found.failure, evaluator) for name, found in findings},
    )


def _inline(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _picture(figure: Figure) -> str:
    drawing = io.BytesIO()
    with matplotlib.rc_context({"svg.hashsalt": "audit"}):  # so that the page repeats
        figure.savefig(drawing, format="svg", metadata={"Date": None})
    return _inline(drawing.getvalue(), "svg+xml")


def _curves(audit: Audit) -> dict[str, Figure]:
    """In the order of the first policy's effects."""
    name, higher_is_better = audit._criterion.metric
    values = metric_values(audit.curves.episodes, name)
    scale = Scale(name, values.min(), values.max(), audit.threshold, higher_is_better)
    ranked = next(iter(audit.policies.values())).effects.table["parameter"][:MOST_CURVES]
    return {parameter: plots.curve(audit.curves, parameter, scale) for parameter in ranked}


def _film(evaluator: Evaluator, player: Player, failure: Failure) -> Film:
    """The worst of the episodes that confirmed the failure, beside the nominal world."""
    if not failure.params:
        return Film()
    rows = failure.report.episodes
    rows = rows[rows["seed"].isin(failure.seeds)]
    values = metric_values(rows, failure._criterion.metric.name).to_numpy()
    worst = rows.iloc[np.argmin(failure._criterion.metric.margins(values, failure.threshold))]
    steps = min(int(1.3 * worst["length"]) + 10, MOST_STEPS)
    try:
        gif = recording.side_by_side(
            evaluator, player, failure.params, int(worst["seed"]), steps, MOST_FRAMES
        )
    except (OSError, ImportError, gym.error.Error) as error:
        return Film(excuse=str(error))
    return Film(source=_inline(gif, "gif"))


def _replay(failure: Failure, evaluator: Evaluator) -> str:
    """The code that plays the confirming episodes again."""
    rules, name = evaluator.options, evaluator.simulator.name
    options: dict[str, Any] = {"seed": failure.seeds.start, "episodes": len(failure.seeds)}
    if rules.max_episode_steps:
        options["max_episode_steps"] = rules.max_episode_steps
    if not rules.deterministic:
        options["deterministic"] = False
    if rules.info_keys:
        options["info_keys"] = list(rules.info_keys)
    env = repr(name) if name.rpartition(":")[2] in gym.registry else "make_env"
    arguments = ["policy", env, "worlds=[world]", *(f"{k}={v!r}" for k, v in options.items())]
    world = "".join(f"    {name!r}: {value!r},\n" for name, value in failure.params.items())
    metric, higher_is_better = failure._criterion.metric
    shown = f"report.summary({metric!r}, higher_is_better={higher_is_better})"
    return (
        f"import robust_gym\n\nworld = {{\n{world}}}\n"
        f"report = robust_gym.sweep(\n    {', '.join(arguments)}\n)\n"
        f"print({'report.episodes' if failure._criterion.requirements else shown})"
    )
