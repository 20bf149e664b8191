import pytest

from lbpnet_jax.config import apply_overrides, base_config, flatten_fields, load_config
from lbpnet_jax.config_schema import DEFAULTS, FIELDS, format_field_table

pytestmark = pytest.mark.unit


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("seed", "3", 3),
        ("data.resize", "False", False),
        ("data.margin", "1", 1.0),
        ("data.source", "a, b=[1]", "a, b=[1]"),
        ("report.stress_full", "mirrored, jpeg", ("mirrored", "jpeg")),
        ("published", "", ""),
    ],
)
def test_override_is_parsed_as_the_field_type(name, text, expected):
    assert apply_overrides(load_config("demo"), {name: text})[name] == expected


@pytest.mark.parametrize(("text", "expected"), [("4", (4,)), ("1,2", (1, 2)), ("(1, 2)", (1, 2)), ("", ())])
def test_tuple_override_is_parsed_as_the_item_type(text, expected):
    assert apply_overrides(load_config("face_table1"), {"seeds": text}).seeds == expected


def test_base_config_has_the_schema_defaults():
    expected = {name: value for name, value in DEFAULTS.items() if name != "model.options"}
    assert flatten_fields(base_config().to_dict()) == expected


def test_base_configs_share_no_options():
    base_config().model.options.width = 1
    assert not base_config().model.options


def test_field_table_has_a_row_per_field():
    rows = format_field_table().splitlines()[2:]
    assert [row.split("`")[1] for row in rows] == list(FIELDS)
