"""Logs as people record them read as the clean log does, or are refused with the cause."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from robust_gym.calibration.logs import columns as log_columns
from robust_gym.calibration.logs.stretches import read_logs
from robust_gym.core import tables

JOINTS = ["hip", "knee"]
TIME = np.arange(200) / 100
CLEAN = pd.DataFrame(
    {
        "time": TIME,
        "hip.position": np.sin(TIME),
        "hip.target": np.sin(TIME + 0.1),
        "knee.position": -0.5 * TIME,
        "knee.velocity": -0.5,
        "knee.torque": np.cos(TIME),
    }
).round(5)
DATES = pd.Timestamp("2025-03-30 23:59:59", tz="UTC") + pd.to_timedelta(10 * np.arange(200), "ms")


@pytest.fixture
def file(tmp_path):
    def write(text):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return tmp_path / "log.csv"

    return write


def csv(table=CLEAN, **options):
    return table.to_csv(**{"index": False, "lineterminator": "\n"} | options)


def assert_is_clean(logs, rows=slice(None)):
    (log,), clean = logs, CLEAN.iloc[rows]
    assert_allclose(log.time, clean["time"] - clean["time"].iloc[0], atol=1e-9)
    assert_allclose(log.position, clean[["hip.position", "knee.position"]], atol=1e-9)
    assert_allclose(log.target[:, 0], clean["hip.target"], atol=1e-9)
    assert_allclose(log.torque[:, 1], clean["knee.torque"], atol=1e-9)
    assert log.has_target.tolist() == [True, False]
    assert log.has_torque.tolist() == np.isfinite(log.velocity[0]).tolist() == [False, True]


FILES = {
    "plain": csv(),
    "semicolons and decimal commas": csv(sep=";", decimal=","),
    "quoted decimal commas": csv(decimal=","),
    "tabs": csv(sep="\t"),
    "bars": csv(sep="|"),
    "numpy's savetxt": "# " + csv(sep=" "),
    "aligned": CLEAN.to_string(index=False),
    "spaces after commas": csv().replace(",", ", "),
    "windows": "\ufeff" + csv(lineterminator="\r\n"),
    "trailing separators": csv(lineterminator=",\n"),
    "titles": "Run 7, on the stand\n# time is in seconds\n\n" + csv(),
    "units": csv().replace("\n", "\ns,rad,rad,rad,rad/s,N m\n", 1),
    "blank lines": csv().replace("\n", "\n\n"),
    "an index": csv(index=True),
    "all quoted": csv(quoting=1),
    "dates": csv(CLEAN.assign(time=DATES)),
    "times of day": csv(CLEAN.assign(time=[f"14:05:{10 + t:06.3f}" for t in TIME])),
    "stopped within a line": csv() + "2.0,0.9,-",
    "the header again": csv(CLEAN[:90]) + csv(CLEAN[90:]),
}


@pytest.mark.parametrize("name", FILES)
def test_a_file_reads_as_the_clean_log(name, file):
    assert_is_clean(read_logs(file(FILES[name]), JOINTS))


TABLES = {
    "from the epoch": CLEAN.assign(time=TIME + 1_743_379_199.25),
    "datetimes": CLEAN.assign(time=DATES),
    "an index of times": CLEAN.set_index("time"),
    "an index of dates": CLEAN.drop(columns="time").set_axis(DATES),
    "reversed columns": CLEAN.iloc[:, ::-1],
    "other spelling": CLEAN.rename(columns=lambda name: f" {name.upper().replace('.', '_')}"),
    "extra columns": CLEAN.assign(note="fine", **{"tail.position": 1.0, "hip.torque": np.nan}),
    "repeated rows": pd.concat([CLEAN, CLEAN[::3]]).sort_index(),
    "twice over": pd.concat([CLEAN, CLEAN]),
    "newest first": CLEAN[::-1],
    "halves swapped": pd.concat([CLEAN[100:], CLEAN[:100]]),
    "a row for each topic": pd.concat([CLEAN.iloc[:, :3], CLEAN.iloc[:, [0, 3, 4, 5]]]),
    "nullable": CLEAN.astype("Float64"),
}


@pytest.mark.parametrize("name", TABLES)
def test_a_table_reads_as_the_clean_log_and_is_left_alone(name):
    before = TABLES[name].copy()
    assert_is_clean(read_logs(TABLES[name], JOINTS))
    pd.testing.assert_frame_equal(TABLES[name], before)


@settings(max_examples=10)
@given(st.permutations(range(30)))
def test_the_order_of_rows_does_not_count(order):
    assert_is_clean(read_logs(CLEAN.iloc[order], JOINTS), slice(30))


def test_parquet_and_several_logs(tmp_path):
    CLEAN.assign(time=DATES).to_parquet(tmp_path / "log.parquet")
    first, second = read_logs([tmp_path / "log.parquet", CLEAN[50:]], JOINTS)
    assert_is_clean([first])
    assert_is_clean([second], slice(50, None))
    with pytest.raises(ValueError, match="log 2 is too short"):
        read_logs([CLEAN, CLEAN[:5]], JOINTS)


def test_uneven_sampling_is_kept_and_a_gap_parts_two_stretches():
    uneven = [row for row in range(80) if row % 7 not in (2, 3)]
    first, second = read_logs(CLEAN.iloc[[*uneven, 100, *range(120, 200)]], JOINTS)
    assert_is_clean([first], uneven)
    assert_is_clean([second], slice(120, None))


def test_a_clock_that_restarts_parts_two_recordings():
    other = CLEAN.assign(**{"hip.position": -CLEAN["hip.position"]})
    first, second = read_logs(pd.concat([CLEAN, other]), JOINTS)
    assert_is_clean([first])
    assert_allclose(second.position[:, 0], other["hip.position"])


@pytest.mark.parametrize("apart", [0, 2e-5])
def test_rows_with_one_stamp_or_nearly_so_are_averaged(apart):
    pair, within = np.divmod(np.arange(200), 2)
    (log,) = read_logs(CLEAN.assign(time=pair / 50 + within * apart), JOINTS)
    assert_allclose(log.position[:, 1], -0.5 * (log.time + 0.005))


def test_a_blank_measurement_is_interpolated_a_command_holds_and_many_are_a_gap():
    table = CLEAN.copy()
    table.loc[20, ["knee.position", "hip.target"]] = np.nan
    table.loc[100:129, "hip.target"] = np.nan
    first, second = read_logs(table, JOINTS)
    assert first.position[20, 1] == pytest.approx(-0.1)
    assert first.target[20, 0] == CLEAN["hip.target"][19]
    assert len(first.time) == 100
    assert_is_clean([second], slice(130, None))


def test_a_target_that_is_written_only_when_it_changes_holds():
    steps = pd.Series({0: 0.1, 20: 0.2, 30: 0.3, 40: 0.4, 50: 0.5})
    (log,) = read_logs(CLEAN.assign(**{"hip.target": steps}), JOINTS)
    assert log.target[[19, 20, 49, 50], 0].tolist() == [0.1, 0.2, 0.4, 0.5]


@pytest.mark.parametrize(
    "columns",
    [
        {"time": "t", "hip.position": "q0", "knee.position": "q1"},
        {"time": "T", "position": "q{index}"},
    ],
)
def test_columns_renames(columns):
    table = CLEAN.rename(columns={"time": "t", "hip.position": "q0", "knee.position": "q1"})
    assert_is_clean(read_logs(table.assign(time=7), JOINTS, columns))


def test_columns_swaps_and_leaves_out():
    swap = {"hip.position": "knee.position", "knee.position": "hip.position"}
    assert_is_clean(read_logs(CLEAN.rename(columns=swap), JOINTS, swap))
    assert np.isnan(read_logs(CLEAN, JOINTS, {"velocity": None})[0].velocity).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (csv(CLEAN[:0]), "is empty"),
        (csv(CLEAN[:5]), "too short"),
        (csv(CLEAN.drop(columns="time")), "no column 'time'"),
        (csv(CLEAN.drop(columns="hip.target")), "no JOINT.target or JOINT.torque for hip"),
        (csv(CLEAN[["time"]].assign(q=1)), r"position for hip, knee.*\['time', 'q'\]"),
        (csv(CLEAN.assign(**{"knee.position": np.nan})), "position for knee: those .* blank"),
        (csv(CLEAN.assign(time=1000 * TIME)), "probably in milliseconds"),
        (csv(CLEAN.assign(time=DATES.as_unit("ns").asi8)), "probably in nanoseconds"),
        (csv(CLEAN.assign(time=TIME // 1)), "probably rounded"),
        (csv(CLEAN.assign(time="01/02/2025 10:00:00")), "row 2: time '01/02/2025 10:00:00' is not"),
        (
            csv().replace("\n0.03,", "\n0.03,x"),
            "row 5: hip.position 'x0.03' is not a finite",
        ),
        (csv().replace("\n0.03,0.03,", "\n0.03,inf,"), "row 5: .* not a finite number"),
        (csv(sep=";", decimal=",").replace(";", ","), "the decimals need points"),
        (csv().replace("knee.velocity", "hip.target"), "2 columns for 'hip.target'"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_log_is_refused_with_the_cause(text, message, file):
    with pytest.raises(ValueError, match=message):
        read_logs(file(text), JOINTS)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"hip.positon": "q"}, "Did you mean 'hip.position'"),
        ({"t": "time"}, "our name comes first"),
        ({"hip.velocity": "dq"}, "no column 'dq'"),
        ({"velocity": "dq{index}"}, "no column 'dq{index}'"),
        ({"position": "q"}, "more than one column"),
    ],
)
def test_a_bad_rename_is_refused(columns, message):
    with pytest.raises(ValueError, match=message):
        read_logs(CLEAN, JOINTS, columns)


def set_limit(monkeypatch, **limit):
    monkeypatch.setattr(log_columns, "LIMITS", log_columns.LIMITS._replace(**limit))


@pytest.mark.parametrize("form", ["csv", "decimal commas", "old Mac", "parquet", "table"])
@pytest.mark.parametrize(("limit", "size"), [("rows", 200), ("cells", 1200)])
def test_the_limits_count_all_logs_before_any_is_read(limit, size, form, file, monkeypatch):
    texts = {"decimal commas": csv(sep=";", decimal=","), "old Mac": csv(lineterminator="\r")}
    log = CLEAN if form == "table" else file(texts.get(form, csv()))
    if form == "parquet":
        log = log.with_suffix(".parquet")
        CLEAN.to_parquet(log)
    set_limit(monkeypatch, **{limit: 2 * size})
    assert len(read_logs([log, log], JOINTS)) == 2
    set_limit(monkeypatch, **{limit: 2 * size - 1})
    monkeypatch.delattr(tables, "read_table")
    with pytest.raises(ValueError, match=f"past the limit of {2 * size - 1:,}"):
        read_logs([log, log], JOINTS)


def test_the_limit_on_bytes(file, monkeypatch):
    set_limit(monkeypatch, bytes=199)
    with pytest.raises(ValueError, match="past the limit of 199 bytes"):
        read_logs(file(csv()), JOINTS)


def test_the_limit_on_restarts_of_the_clock():
    jagged = pd.concat([CLEAN[:20]] * 1002).assign(**{"hip.position": np.arange(20_040) / 1e3})
    with pytest.raises(ValueError, match="past the limit of 1,000 restarts"):
        read_logs(jagged, JOINTS)


def test_a_parquet_file_may_have_an_index_and_other_columns(tmp_path):
    path = tmp_path / "log.parquet"
    CLEAN.assign(image=b"jpeg").set_index("time").to_parquet(path)
    assert_is_clean(read_logs(path, JOINTS))
    with pytest.raises(ValueError, match=r"Its columns are .*'image'"):
        read_logs(path, ["elbow"])
