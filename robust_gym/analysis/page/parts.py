"""What the two pages share."""

import base64
import datetime
import math
import re
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from robust_gym.analysis import phrases
from robust_gym.analysis.evidence import Rate
from robust_gym.analysis.methods.failing_episode import Exhibit
from robust_gym.analysis.page import charts

STYLES = 6  # of line that the style sheet has
_LONG_WORD = re.compile(r"(\S{11,})")
_JOINT = re.compile(r"(?<=[_/:\[])|(?<=\.)(?=[A-Za-z])|(?<=[a-z])(?=[A-Z])")


class Figure(NamedTuple):
    title: str
    chart: charts.Chart
    captions: tuple[tuple[str, str], ...] = ()  # each with a style for its key, or none


class Shown(NamedTuple):
    """An exhibit, ready for the template. `legend` pairs each run's style with its title."""

    gif: str
    still: str
    caption: str
    excuse: str
    story: str
    legend: list[tuple[str, str]]
    figures: list[Figure]


def fill(template: str, **values: object) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["breakable"] = _breakable
    return templates.get_template(template).render(today=datetime.date.today(), **values)


def _breakable(text: str) -> Markup:
    """As HTML in which a long name wraps between its own words."""
    pieces = enumerate(_LONG_WORD.split(text))  # the odd ones are long
    return Markup().join(
        Markup("<wbr>").join(_JOINT.split(piece)) if place % 2 else piece for place, piece in pieces
    )


def style(index: int) -> str:
    return f"s{index % STYLES}"


def rate_line(
    look: str, places: list[float], labels: list[str], rates: list[Rate], confidence: float
) -> charts.Line:
    bars = [(rate.low(confidence), rate.high(confidence)) for rate in rates]
    pairs = zip(labels, rates, strict=True)
    tips = [f"{label}: {rate.failures:,} of {rate.episodes:,} failed" for label, rate in pairs]
    return charts.Line(look, places, [rate.share for rate in rates], bars, tips)


def show(exhibit: Exhibit | None) -> Shown | None:
    if exhibit is None:
        return None
    failed = exhibit.traces[-1]
    clock = "time_s" if "time_s" in failed else "step"
    moment = float(failed[clock].iloc[exhibit.moment - 1])
    looks = ["usual", "failing"][-len(exhibit.traces) :]
    figures, levels = [], {rule.column: rule.number for rule in exhibit.broken}
    for name in exhibit.signals:
        pairs = zip(looks, exhibit.traces, strict=True)
        lines = [charts.Line(look, trace[clock], trace[name]) for look, trace in pairs]
        figures.append(Figure(name, charts.chart(lines, levels.get(name), moment)))

    when = f"step {exhibit.moment:,}" + f" ({moment:.4g} s)" * (clock == "time_s")
    caption = f"{_on_the_failing_run(exhibit, when)} {exhibit.remark}".strip()
    if len(exhibit.titles) > 1:
        also = f" The {exhibit.titles[0]} run fails too." if exhibit.both_fail else ""
        caption = f"Both runs start from one seed. {caption}{also}"
    if exhibit.speed > 1.05:
        caption += f" The film runs at {exhibit.speed:.2g} times the true speed."
    marked = "where it ends"
    if not exhibit.has_ended and exhibit.moment < len(failed):
        marked = "by when it has lost a tenth of the return that it loses"
    if levels.keys() & exhibit.signals:
        marked += ". A dashed level is what the requirement allows"
    axis = "seconds" if clock == "time_s" else "steps"
    return Shown(
        gif=_inline(exhibit.gif, "gif"),
        still=_inline(exhibit.still, "png"),
        caption=caption,
        excuse=exhibit.excuse,
        story=f"Signals of that episode, over {axis}. The upright line marks {when}, {marked}.",
        legend=list(zip(looks, exhibit.titles, strict=True)),
        figures=figures,
    )


def _on_the_failing_run(exhibit: Exhibit, when: str) -> str:
    run = f"The {exhibit.titles[-1]} run"
    if math.isnan(exhibit.row["episode_return"]):
        return f"{run} diverged or gave NaN at {when}."
    happened = f"ends at {when}" if exhibit.has_ended else "lasts to its end"
    broken = [
        str(rule)
        if rule.operator == "==" or math.isnan(value)
        else f"{rule} with {phrases.number(value, unlike=rule.number)}"
        for rule, value in exhibit.broken.items()
    ]
    return f"{run} {happened}, and breaks {phrases.listed(broken or ['the requirement'])}."


def _inline(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}" if data else ""
