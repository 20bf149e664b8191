"""Delimiter and encoding detection, and the size limit."""

import csv
import io
import random

import pytest

from lbpnet_jax.data.readers import tables
from lbpnet_jax.errors import UserError

pytestmark = pytest.mark.unit


def generate_cell(rng):
    return "x" + "".join(rng.choices("a1,;\t\"'|é中 \n", k=5)) + "x"


def test_csv_writer_output_round_trips(tmp_path):
    rng = random.Random(0)
    path = tmp_path / "table.csv"
    for _ in range(100):
        expected = [[generate_cell(rng) for _ in range(3)] for _ in range(3)]
        buffer = io.StringIO()
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        writer = csv.writer(buffer, delimiter=rng.choice(",;\t|"), quoting=quoting)
        writer.writerows([["a", "b", "c"], *expected])
        path.write_bytes(buffer.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"])))
        table = tables.parse_table(path.name, tables.read_text(path), [["a"], ["b"]])
        assert [list(row.cells.values()) for row in table.rows] == expected


def test_unnamed_row_number_column_is_dropped():
    table = tables.parse_table("table", "a,b\n1,x,y\n", [["a"]])
    assert table.rows == [tables.TableRow(2, {"a": "x", "b": "y"})]


def test_repeated_header_is_skipped():
    assert tables.parse_table("table", "a,b\n1,2\nA,B\n3,4\n", [["a"]]).get_column("b") == ["2", "4"]


def test_oversized_table_is_rejected(tmp_path):
    with (tmp_path / "table.csv").open("wb") as file:
        file.truncate(tables.MAX_TABLE_BYTES + 1)
    with pytest.raises(UserError, match="512 MB"):
        tables.read_text(tmp_path / "table.csv")
