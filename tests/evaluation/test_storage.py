import csv
import json
import shutil
import tempfile
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from robust_gym import Report, sweep
from tests.helpers import CARTPOLE, FIXTURES, ROOT, balance, lean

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
    edit(tmp_path / "episodes.csv", "episode_return", lambda cells: ["9", *cells[1:]])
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
        ("is_success", lambda cells: cells[::-1]),
    ],
)
def test_an_edit_that_keeps_a_columns_totals_is_refused(table, name, change):
    edit(table, name, list)
    Report.load(table.parent)
    edit(table, name, change)
    with pytest.raises(ValueError, match=f"'{name}' was edited"):
        Report.load(table.parent)


def rearrange(folder, change):
    """As a user would, through floats."""
    path = folder / "episodes.csv"
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    change(table).to_csv(path, index=False, float_format="%.15g")


def shuffle(table):
    return table.sample(frac=1, random_state=0)


@pytest.fixture(scope="module", params=[False, True], ids=["axes", "crossed"])
def pair(request):
    grid = {"length_scale": [3, 1, 1 / 3], "action_noise": [0.9, 0]}
    options = {"episodes": 2, "max_episode_steps": 60, "cross": request.param}
    return sweep({"z": lean, "a": balance}, CARTPOLE, grid, **options)


@pytest.mark.parametrize("change", [shuffle, lambda table: table.sort_values("episode_return")])
def test_sorted_rows_open_in_their_saved_order(pair, tmp_path, change):
    pair.save(tmp_path)
    assert "order" not in json.loads((tmp_path / "report.json").read_text())
    rearrange(tmp_path, change)
    loaded = Report.load(tmp_path)
    assert_frame_equal(loaded.episodes, pair.episodes)
    assert_frame_equal(loaded.summary(), pair.summary())
    assert_frame_equal(loaded.breaking_point(50), pair.breaking_point(50))
    assert_frame_equal(loaded.compare("z", "a"), pair.compare("z", "a"))


def test_rows_that_were_saved_in_an_order_of_their_own_keep_it(pair, tmp_path):
    odd = Report(shuffle(pd.concat([pair.episodes, pair.episodes.assign(length=0)])), pair.settings)
    odd.save(tmp_path)
    rearrange(tmp_path, lambda table: table.sort_values("length"))
    assert_frame_equal(Report.load(tmp_path).episodes, odd.episodes)


@pytest.mark.parametrize("name", ["policy", "episode", "length_scale", "episode_return"])
def test_one_column_sorted_alone_is_refused(pair, tmp_path, name):
    pair.save(tmp_path)
    edit(tmp_path / "episodes.csv", name, sorted)
    with pytest.raises(ValueError, match="sorted without the others"):
        Report.load(tmp_path)


@pytest.mark.parametrize(
    "folder",
    [
        *(FIXTURES / name for name in ("report-1", "report-2", "experiment-1", "experiment-2")),
        FIXTURES / "report-2-own-order",
        ROOT / "docs" / "figures" / "benchmark",
    ],
    ids=lambda folder: folder.name,
)
def test_stored_reports_open_in_their_order_even_if_sorted(folder, tmp_path):
    for name in "report.json", "episodes.csv":
        shutil.copy(folder / name, tmp_path)
    stored = pd.read_csv(folder / "episodes.csv")["episode_return"]
    rearrange(tmp_path, shuffle)
    found = Report.load(tmp_path).episodes["episode_return"]
    assert found.tolist() == pytest.approx(stored.tolist(), nan_ok=True)


def cells(low, high):
    return st.lists(st.none() | st.integers(low, high), min_size=3, max_size=3)


@given(cells(-(2**63), 2**63 - 1) | cells(0, 2**64 - 1))
@example([2**60 + 1, None, -(2**63)])
@example([2**63 + 5, None, 0])
@example([2**64 - 1, 1, 0])
def test_integers_come_back_exactly(report, tags):
    rows = report.episodes[:3].assign(
        tag=pd.Series(tags, dtype=object), copy_of=pd.array([None, 0, 0], "Int64")
    )
    with tempfile.TemporaryDirectory() as folder:
        Report(rows, report.settings).save(folder)
        rearrange(Path(folder), shuffle)
        loaded = Report.load(folder).episodes
    assert [None if pd.isna(tag) else int(tag) for tag in loaded["tag"].tolist()] == tags
    assert loaded["copy_of"].equals(rows["copy_of"])


def test_a_long_integer_that_lost_its_last_digits_is_refused(report, tmp_path):
    Report(report.episodes.assign(tag=2**60 + 1), report.settings).save(tmp_path)
    edit(tmp_path / "episodes.csv", "tag", lambda cells: ["1.15292150460685E+18"] * len(cells))
    with pytest.raises(ValueError, match="'tag' was edited, rounded"):
        Report.load(tmp_path)


@pytest.mark.parametrize("name", ["report.json", "episodes.csv"])
def test_a_failed_save_leaves_the_old_report_whole(report, table, monkeypatch, name):
    rename = Path.replace

    def replace(source, target):
        if target.name == name:
            raise PermissionError(name)
        rename(source, target)

    monkeypatch.setattr(Path, "replace", replace)
    with pytest.raises(PermissionError):
        Report(report.episodes[:2], report.settings).save(table.parent, overwrite=True)
    assert_frame_equal(Report.load(table.parent).episodes, report.episodes)
