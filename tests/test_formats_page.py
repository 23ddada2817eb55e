"""The keys that docs/formats.md lists are those that an audit and a comparison write."""

import json
import re

import pytest

from robust_gym import audit, compare, sensitivity
from tests.analysis.wagers import Gambler, Wagers
from tests.helpers import ROOT

PAGE = (ROOT / "docs/formats.md").read_text()
NAME = re.compile(r"`(\w+)`")


def documented(heading):
    """Each key of the table under a heading, with its cell in the column "Inside it"."""
    section = re.search(rf"^#+ {heading}\n(.+?)^#", PAGE, re.MULTILINE | re.DOTALL)[1]
    rows = re.findall(r"^\| (`.+?) \|(.*?)\|", section, re.MULTILINE)
    return {key: inside.strip() for keys, inside in rows for key in NAME.findall(keys)}


def inner_keys(value):
    """Those of an object, or of a table's first row."""
    first = value[0] if isinstance(value, list) and value else value
    return set(first) if isinstance(first, dict) else set()


def assert_is_documented(written, heading):
    table = documented(heading)
    assert set(table) == set(written)
    for key, inside in table.items():
        if inside.startswith("["):  # it has a table of its own
            continue
        is_by_name = inside.startswith("by ")
        for value in written[key].values() if is_by_name else [written[key]]:
            assert inner_keys(value) == set(NAME.findall(inside)), key


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """A policy that fails fills in every key."""
    page = tmp_path_factory.mktemp("audit") / "audit.html"
    policy = Gambler(lambda worlds: worlds[:, 0] > 0.5)
    audit({"risky": policy}, Wagers(2), episodes=3000, output=page)
    return json.loads(page.with_suffix(".json").read_text())


def test_an_audits_keys(audited):
    assert_is_documented(audited, "An audit's JSON")
    assert_is_documented(audited["policies"]["risky"], "Each policy")


@pytest.mark.parametrize(
    ("key", "heading"),
    [
        ("failure", "The nearest failure"),
        ("certificate", "The certificate"),
    ],
)
def test_the_keys_of_each_analysis_in_an_audit(audited, key, heading):
    assert_is_documented(audited["policies"]["risky"][key], heading)


def test_the_keys_of_the_effects():
    effects = sensitivity(Gambler(0.5), Wagers(2), worlds=64, progress=False)
    assert_is_documented(effects.to_dict(), "The effects")


def test_a_comparisons_keys(tmp_path):
    compare(
        Gambler(0.01),
        Gambler(lambda worlds: worlds[:, 0] > 0.5),
        Wagers(2),
        output=tmp_path / "compare.html",
    )
    assert_is_documented(json.loads((tmp_path / "compare.json").read_text()), "A comparison's JSON")
