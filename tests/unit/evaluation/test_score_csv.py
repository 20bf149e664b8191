import csv
import math

import numpy as np
import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.evaluation.score_csv import read_scores, write_scores
from lbpnet_jax.evaluation.summary import summarize_scores
from tests.helpers.score_sets import (
    REASON_MESSAGE_PAIRS,
    create_score_set_from_records,
    create_set_with_reasons,
    simulate_population,
)

pytestmark = pytest.mark.unit


@pytest.fixture
def csv_path(tmp_path):
    return tmp_path / "scores.csv"


def parse_csv_content(csv_path, content):
    csv_path.write_bytes(content.encode())
    return read_scores(csv_path)


def test_round_trip_preserves_the_report(csv_path):
    population = simulate_population(subjects=6)
    expected = create_score_set_from_records(
        population.records, [math.nan, 1 - 2**-53, 1e-300, *population.scores[3:]]
    )
    write_scores(csv_path, expected)
    actual = read_scores(csv_path)
    np.testing.assert_array_equal(actual.scores, expected.scores)
    assert summarize_scores(actual, 0.4) == summarize_scores(expected, 0.4)


def test_round_trip_preserves_reason_codes(csv_path):
    score_set = create_set_with_reasons(ReasonCode.NO_FACE, REASON_MESSAGE_PAIRS[0])
    write_scores(csv_path, score_set)
    assert csv_path.read_text().splitlines()[0].endswith(",reason,reason_code")
    assert read_scores(csv_path).reason_codes == score_set.reason_codes


def test_output_has_bob_columns(csv_path):
    records = [Record("a.png", True, subject="007"), Record("b.png", False, attack_type="print")]
    write_scores(csv_path, create_score_set_from_records(records, [0.75, -2]))
    assert csv_path.read_text().splitlines() == [
        "claimed_id,test_label,is_bonafide,attack_type,score",
        "007,a.png,True,,0.75",
        ",b.png,False,print,-2.0",
    ]


def test_spreadsheet_formulas_are_escaped_reversibly(csv_path):
    names = ["=1+1", "'=1+1", "-x", "@a", "'tis", 'a,"b";c', "two\nlines", "指纹"]
    records = [Record(name, False, subject=name, attack_type=name) for name in names]
    write_scores(csv_path, create_score_set_from_records(records, np.ones(len(names))))
    with csv_path.open(newline="", encoding="utf-8") as file:
        assert not any(cell.startswith(tuple("=+-@")) for row in csv.reader(file) for cell in row)
    assert read_scores(csv_path).records == records


@pytest.mark.parametrize(
    "content",
    [
        "is_bonafide,score\nTrue,12.5\nFalse,-1.25\nFalse,nan\n",
        "\ufeffScore;Is_Bonafide\r\n12,5;TRUE\r\n\r\n-1,250;FALSE\r\n;FALSE\r\n",
        "sample_n,is_bonafide,score\n1,1,1.25e1\n2,0,-1.25\n3,0,\n",
    ],
)
def test_number_formats_are_parsed(csv_path, content):
    score_set = parse_csv_content(csv_path, content)
    np.testing.assert_array_equal(score_set.scores, [12.5, -1.25, math.nan])
    assert score_set.live_mask.tolist() == [True, False, False]
    assert score_set.reasons == ["", "", "no score"]


@pytest.mark.parametrize(
    "content",
    [
        "1 0.75\n-1 0.25\n-1 NA\n",
        "# From my tool\n7 a.png bonafide 0.75\n8 b.png  spoof 0.25\n9 c.png spoof nan\n",
        '"label" "score"\n"1" "live" 0.75\n"2" "fake" 0.25\n"3" "fake" NA\n',
        "ann ann a.png 0.75\nann attack b.png 0.25\nbo attack c.png nan\n",
        "label,score\nReal,0.75\nattack,0.25\nfake,\n",
        ",is_bonafide,score\n0,1.0,0.75\n1,0.0,0.25\n2,0.0,NA\n",
        '"is_spoof" "score"\nFALSE 0.75\nTRUE 0.25\nTRUE NA\n',
        '[{"gt": "live", "score": 0.75}, {"gt": "fake", "score": 0.25}, {"gt": "fake", "score": null}]',
    ],
)
def test_column_layouts_are_inferred(csv_path, content):
    score_set = parse_csv_content(csv_path, content)
    np.testing.assert_array_equal(score_set.scores, [0.75, 0.25, math.nan])
    assert score_set.live_mask.tolist() == [True, False, False]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("True;1\nmaybe;1", "line 3: is_bonafide"),
        ("True;high", "line 2: cannot read the score 'high'"),
        ("True;inf", "finite"),
        ("True;1,234", "'1,234'"),
        ("True;0,5\nTrue;1.234", "decimal commas"),
        ("", "no scores|no rows"),
    ],
)
def test_invalid_rows_raise_user_error(csv_path, rows, message):
    with pytest.raises(UserError, match=message):
        parse_csv_content(csv_path, f"is_bonafide;score\n{rows}\n")


def test_first_row_with_a_missing_score_is_retained(csv_path):
    score_set = parse_csv_content(csv_path, "live NA\nlive 0.9\nspoof 0.1\n")
    assert score_set.assessed_mask.tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("unreadable: no such file", ReasonCode.UNREADABLE),
        ("too large: over 80 megapixels", ReasonCode.TOO_LARGE),
        ("no face found", ReasonCode.NONE),
    ],
)
def test_reason_is_migrated_without_a_reason_code_column(csv_path, reason, expected):
    csv_path.write_text(f"is_bonafide,score,reason\nTrue,0.9,\nFalse,,{reason}\n")
    assert read_scores(csv_path).reason_codes == [ReasonCode.NONE, expected]
