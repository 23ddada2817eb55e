"""The page of a calibration."""

from pathlib import Path
from typing import NamedTuple

from robust_gym.analysis import phrases
from robust_gym.analysis.page import charts, parts
from robust_gym.calibration.fit.stories import Estimate
from robust_gym.calibration.report import advice, traces
from robust_gym.calibration.report.traces import Panel
from robust_gym.calibration.result import Fit
from robust_gym.evaluation.report.storage import library_versions

STYLES = {traces.LOGGED: "logged", traces.BEFORE: parts.style(1), traces.AFTER: parts.style(0)}


class ParameterLine(NamedTuple):
    """One parameter. `gauge` has its nominal, value, low and high, in percent of the way across."""

    estimate: Estimate
    gauge: list[float]


def render(fit: Fit, call: advice.Call, ranges: Path) -> str:
    """`ranges` is where the ranges file goes, as the user gave its folder."""
    tone, word, headline = _verdict(fit)
    untold = [confusion.sentence for confusion in fit.confusions]
    first, *others = fit.sentences
    joints, errors = fit.traces, 1000 * fit.errors
    captions = [
        f"Unseen stretches: {before:.1f} {each.error.unit} as given"
        + ("." if fit.problem else f", {after:.1f} fitted.")
        for each, before, after in zip(joints, errors["before"], errors["after"], strict=True)
    ]
    return parts.fill(
        "calibration.html",
        title=f"Calibration of {fit.stand.name}",
        tone=tone,
        word=word,
        headline=headline,
        first=first,
        is_trusted=not fit.problem,
        rows=[ParameterLine(one, _gauge(one, fit.estimates)) for one in fit.estimates],
        advice=untold,
        notes=[*(sentence for sentence in others if sentence not in untold), *_on_worse(fit)],
        inputs=_on_inputs(fit, call),
        refit=advice.refit_command(fit, call, ranges.parent),
        audit=advice.audit_command(fit, call, ranges),
        is_robot=fit.stand.is_robot,
        walks=call.walks,
        keys=[(STYLES[name], name) for name in joints[0].position.lines],
        close_up=traces.CLOSE_UP,
        throughout=traces.THROUGHOUT,
        positions=[_figure(each.joint, each.position) for each in joints],
        errors=[
            _figure(each.joint, each.error, level=0)._replace(captions=(("", caption),))
            for each, caption in zip(joints, captions, strict=True)
        ],
        versions=library_versions(),
    )


def _verdict(fit: Fit) -> tuple[str, str, str]:
    """The style sheet's name for its colour, its word, and a line that explains that."""
    known = sum(one.determined for one in fit.estimates)
    if fit.problem:
        return "fail", "Do not use", "This fit cannot be trusted."
    if not known:
        return "undecided", "Undetermined", "This log determines none of the parameters."
    if known < len(fit.estimates):
        return "undecided", "Partly fitted", "Trust the parameters that the log determines."
    if fit.confusions:
        return "pass", "Fitted", "The fit can be trusted. Measuring more would narrow it."
    return "pass", "Fitted", "The fit can be trusted, and the log determines every parameter."


def _on_worse(fit: Fit) -> list[str]:
    if worse := advice.followed_worse(fit):
        joints = phrases.few(worse, "and")
        return [f"The fitted model follows {joints} less well than the given one does."]
    return []


def _on_inputs(fit: Fit, call: advice.Call) -> str:
    logged = [fit.stand.joints.index(joint) for joint in fit.joints if joint in fit.stand.driven]
    kp, kd = (_values(gains[logged].tolist()) for gains in fit.stand.gains)
    source = f"It rests on {phrases.listed(call.logs)}"
    if not fit.stand.gains[0].any():
        return f"{source}, with no servos."
    return f"{source}, with servo gains of kp {kp} and kd {kd}."


def _values(gains: list[float]) -> str:
    """One if they are all the same, or else each joint's."""
    return ", ".join(f"{gain:g}" for gain in (gains[:1] if len(set(gains)) == 1 else gains))


def _gauge(one: Estimate, estimates: tuple[Estimate, ...]) -> list[float]:
    """It starts at 0. Parts of one parameter share a scale, so that a worn joint stands out."""
    whole = one.parameter.partition(":")[0]
    alike = [each for each in estimates if each.parameter.partition(":")[0] == whole]
    most = max(max(each.high, each.nominal) for each in alike) or 1
    return [round(100 * value / most, 1) for value in (one.nominal, one.value, one.low, one.high)]


def _figure(joint: str, panel: Panel, level: float | None = None) -> parts.Figure:
    time = panel.time.tolist()
    lines = [charts.Line(STYLES[name], time, each.tolist()) for name, each in panel.lines.items()]
    return parts.Figure(f"{joint} ({panel.unit})", charts.chart(lines, level=level))
