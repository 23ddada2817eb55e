"""A figure has one value, wherever the page, its code, the JSON and the summary give it."""

import ast
import json
import re

import pytest

from robust_gym import audit
from tests.page.cases import holding, ledge, weighed
from tests.page.reading import codes_of, text_of


def values(pattern, text):
    return {float(each.replace(",", "")) for each in re.findall(pattern, text)}


@pytest.mark.parametrize("strength", [0.05, 0.7, 1.25])
@pytest.mark.slow
def test_each_figure_has_one_value(tmp_path, strength):
    page, summary = tmp_path / "a.html", tmp_path / "a.md"
    options = {"output": page, "summary": summary, "progress": False}
    found = audit(holding(strength), *ledge(weighed), 2.5, 700, **options)
    (saved,) = json.loads(page.with_suffix(".json").read_text())["policies"].values()
    on_page, whole, nominal = text_of(page), saved["whole_ranges"], saved["nominal"]
    text = " ".join([on_page, *str(found).split(), *summary.read_text().split()])

    rate = f"{whole['failures']} of {whole['episodes']}"
    assert re.findall(r"(?:from its range,|Low enough 100%) (\d+ of \d+)", text) == [rate] * 4
    (bound,) = values(rf"(?:rate is at most|100% {rate}) ([\d.]+)%", text)
    assert 0 <= bound - 100 * whole["high"] < 0.1
    assert values(
        r"(?:p to|the|at most) ([\d.]+)% (?:of (?:the )?episodes|that is allowed)", text
    ) == {5}

    rate = f"{nominal['failures']} of {nominal['episodes']}"
    assert set(re.findall(r"(?:nothing shifted,| 0:) (\d+ of \d+)", text)) == {rate}
    (mean,) = values(r"nothing shifted, \d+ of \d+ failed, and the mean return was (\S+)\.", text)
    assert mean == pytest.approx(saved["nominal_score"], rel=1e-3)

    world = ast.literal_eval(re.search(r"world = (\{.*?\})", *codes_of(page), re.DOTALL)[1])
    assert saved["failure"]["params"] == {name: shift for name, shift in world.items() if shift}
    for name, shift in saved["failure"]["params"].items():
        assert values(rf"(?:breaks with|and) {name} at ([\d.]*\d)", text) == {shift}

    for row in saved["limits"]:
        name, alone = row["parameter"], {row["alone_high"]} if row["fails_high"] else set()
        assert values(rf"takes {name} up to ([\d.]*\d)", text) <= alone
        together = re.findall(rf"{name} +(?:\| )?(?:0 to ([\d.]*\d)|not certified)", text)
        assert {float(each) if each else None for each in together} == {row["together_high"]}
        chart = on_page.partition("One change at a time")[2].partition(f" {name} ")[2]
        caption = re.search(r"Holds up to ([\d.]*\d)|No limit was|At |With nothing", chart)[1]
        assert {float(caption)} == alone if caption else not any(alone)
