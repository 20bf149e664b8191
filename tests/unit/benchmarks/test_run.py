import pytest

from benchmarks import run
from benchmarks.context import Row
from benchmarks.processes import Measurement

pytestmark = pytest.mark.unit


def test_unmatched_row_pattern_exits_with_error():
    with pytest.raises(SystemExit, match="No row matches steps"):
        run.main(["steps", "--against"])


def test_ratio_uses_median_of_fastest_peer():
    seconds = {"ours": [2, 2, 9], "eager": [5], "compiled": [0.1, 1, 1]}
    table = run.format_table(
        [Row("row", {name: Measurement(times, 10**9) for name, times in seconds.items()})]
    )
    cells = [cell.strip() for cell in table.splitlines()[-1].strip("|").split("|")]
    assert cells == ["`row`", "0.50x", "2 s, 1.00 GB", "5 s, 1.00 GB", "1 s, 1.00 GB"]
