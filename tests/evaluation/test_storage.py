import csv
import json
import shutil
import tempfile

import pandas as pd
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
        (lambda data: data.replace(b",", b";"), "no column 'policy'.*reads as ..policy;run;"),
        (lambda data: b"My results\r\n" + data, r"reads as \['My results'\].*title row"),
        (lambda data: data.replace(b"length", b"Length"), "no column 'length'"),
        (
            lambda data: data.replace(b"episode,episode_return", b"episode_return,episode"),
            "'episode' was edited",
        ),
        (lambda data: data.decode("utf-8-sig").encode("utf-16"), "can't decode byte"),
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


def test_a_format_2_report_opens_and_notices_an_edit(tmp_path):
    report = Report.load(FIXTURES / "report-2")
    summary = report.summary().fillna(-1)
    assert list(summary["world"]) == ["007", "=icy"]
    assert (list(summary["mean"]), list(summary["diverged"])) == ([1.5, -1], [0, 1])
    assert list(summary["obs_noise:0"]) == [0, 0.25]

    shutil.copytree(FIXTURES / "report-2", tmp_path, dirs_exist_ok=True)
    edit(tmp_path / "episodes.csv", "episode_return", lambda cells: cells[::-1])
    with pytest.raises(ValueError, match="'episode_return' was edited"):
        Report.load(tmp_path)


def edit(path, name, change):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    table.assign(**{name: change(list(table[name]))}).to_csv(path, index=False)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("episode_return", sorted),
        ("episode_return", lambda cells: [f"-{cell}" for cell in cells]),
        ("length", lambda cells: [cells[1], cells[0], *cells[2:]]),
        ("policy", lambda cells: cells[::-1]),
        ("is_success", lambda cells: cells[::-1]),
    ],
)
def test_an_edit_that_keeps_a_columns_totals_is_refused(table, name, change):
    edit(table, name, list)
    Report.load(table.parent)
    edit(table, name, change)
    with pytest.raises(ValueError, match=f"'{name}' was edited"):
        Report.load(table.parent)
