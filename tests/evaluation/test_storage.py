import csv
import json
import tempfile

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from robust_gym import Report, sweep
from tests.helpers import CARTPOLE, FIXTURES, lean

NAMES = ["=A1", "$x$", "[bold]", "NA", "a/b", "007", "'quoted", "TRUE", 'é,\n"', "-1"]


@pytest.fixture(scope="module")
def report():
    report = sweep(dict.fromkeys(NAMES, lean), CARTPOLE, {"force_scale": [1 / 3]}, episodes=2)
    extra = {"is_success": [True, None] * 10, "note": ["@x", None] * 10, "=cost": [None, 0.1] * 10}
    return Report(report.episodes.assign(**extra), report.settings)


@pytest.fixture
def table(report, tmp_path):
    report.save(tmp_path)
    return tmp_path / "episodes.csv"


def test_round_trip(report, table):
    loaded = Report.load(table.parent)
    assert_frame_equal(loaded.episodes, report.episodes, check_exact=True)
    assert list(loaded.episodes["policy"][::2]) == NAMES
    assert (loaded.settings, loaded.versions) == (report.settings, report.versions)
    assert "gymnasium" in loaded.versions
    with table.open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_name_survives(name):
    with tempfile.TemporaryDirectory() as folder:
        sweep({name: lean}, CARTPOLE, {"force_scale": [1]}, episodes=1, output=folder)
        assert Report.load(folder).episodes["policy"].item() == name


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\r\n", "\n"),
        lambda text: text.replace("True", "TRUE").replace("False", "FALSE"),
        lambda text: text + ",,,,\r\n\r\n",
        lambda text: text.replace("0.3333333333333333", "0.333333333333333"),
    ],
)
def test_harmless_resaves_load_the_same(report, table, resave):
    table.write_bytes(resave(table.read_bytes().decode("utf-8-sig")).encode())
    assert_frame_equal(Report.load(table.parent).episodes, report.episodes)


@pytest.mark.parametrize(
    ("resave", "message"),
    [
        (lambda data: data.replace(b",", b";"), "comma-separated"),
        (lambda data: b"My results\r\n" + data, "title row"),
        (lambda data: data.decode("utf-8-sig").encode("utf-16"), "UTF-8"),
        (lambda data: data.replace(b"0.3333333333333333", b"0.33"), "'value' was edited, rounded"),
        (lambda data: data.replace(b"'007", b"7"), "'policy' was edited"),
        (lambda data: data.replace(b"True", b"WAHR"), "'terminated' should hold flags"),
        (lambda data: data[: data.rindex(b"'-1")], "19 rows, but 20"),
    ],
)
def test_harmful_resaves_name_the_cause(table, resave, message):
    table.write_bytes(resave(table.read_bytes()))
    with pytest.raises(ValueError, match=message):
        Report.load(table.parent)


def test_newer_damaged_and_missing_reports(table):
    header = table.with_name("report.json")
    header.write_text(json.dumps({"format_version": 99}))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        Report.load(table.parent)
    header.write_text("{")
    with pytest.raises(ValueError, match="damaged"):
        Report.load(table.parent)
    with pytest.raises(FileNotFoundError, match="not a report"):
        Report.load(table.parent / "absent")


def test_nothing_is_overwritten_unasked(report, table):
    with pytest.raises(FileExistsError):
        report.save(table.parent)
    Report(report.episodes[:2], report.settings).save(table.parent, overwrite=True)
    assert len(Report.load(table.parent).episodes) == 2


def test_a_format_1_report_opens():
    report = Report.load(FIXTURES / "report-1")
    assert list(report.summary()["policy"]) == ["=A1", "=A1", "NA", "NA"]
    assert report.episodes["episode_return"].tolist()[:2] == [41, 51]
