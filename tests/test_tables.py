"""The reader of users' tables, on numbers that may have no header."""

import numpy as np
import pytest

from robust_gym.core.tables import read_table

ROWS = "0.5,-1e-3,2\n1.5,4,nan\n"


@pytest.mark.parametrize(
    ("text", "headers", "first_line"),
    [
        (ROWS, [0, 1, 2], 1),
        (ROWS.replace(",", ";").replace(".", ","), [0, 1, 2], 1),
        (ROWS.replace(",", "  "), [0, 1, 2], 1),
        ("A clip,,\n\n" + ROWS, [0, 1, 2], 3),
        ("# x y z\n" + ROWS.replace(",", " "), ["x", "y", "z"], 2),
        ("A clip\nx,y,z\n" + ROWS, ["x", "y", "z"], 3),
    ],
)
def test_the_first_row_of_numbers_is_never_taken_for_a_header(text, headers, first_line, tmp_path):
    (tmp_path / "clip.csv").write_text(text)
    table = read_table(tmp_path / "clip.csv", "The clip")
    assert table.cells.columns.tolist() == headers
    assert table.cells.index[0] == first_line
    numbers = [table.numbers(header) for header in headers]
    np.testing.assert_array_equal(numbers, [[0.5, 1.5], [-1e-3, 4], [2, np.nan]])


def test_text_becomes_the_nearest_float(tmp_path):
    numbers = np.random.default_rng(0).normal(size=200).tolist()
    (tmp_path / "log.csv").write_text("\n".join(["reward", *map(repr, numbers)]))
    table = read_table(tmp_path / "log.csv", "The log", ["reward"], has_labels=True)
    assert table.numbers("reward").tolist() == numbers
