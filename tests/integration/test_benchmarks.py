"""The benchmark runner starts and times its subprocesses."""

import json

import pytest

from benchmarks import run
from benchmarks.processes import Program, measure_program

pytestmark = pytest.mark.integration


def test_runner_reports_each_selected_row(tmp_path, capsys):
    json_path = tmp_path / "timings.json"
    run.main(["step/lbpnet", "score/lbpnet/1", "--against", "--rounds=1", f"--json={json_path}"])
    rows = json.loads(json_path.read_text())["rows"]
    assert list(rows) == ["step/lbpnet", "score/lbpnet/1"]
    assert [len(row["ours"]["seconds"]) for row in rows.values()] == [1, 1]
    assert "| `score/lbpnet/1`" in capsys.readouterr().out


def test_failed_program_raises_error_with_log(tmp_path):
    with pytest.raises(RuntimeError, match="broken"):
        measure_program(Program(["sh", "-c", "echo broken; exit 1"], {}, tmp_path / "log"))
