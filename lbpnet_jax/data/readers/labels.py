"""Parses the label column of a manifest or a score file."""

import re
from collections.abc import Sequence

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.name_aliases import CLASS_ALIASES, is_class_name, normalize_name
from lbpnet_jax.data.readers.directory_names import infer_class_label
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.errors import UserError

# Maps each label column name, in priority order, to the implied numeric live label, or to "" if no label is
# implied.
LABEL_COLUMNS = {
    "is_bonafide": "1",
    **dict.fromkeys(("label", "class"), ""),
    **dict.fromkeys(("is_live", "is_real", "live", "bonafide"), "1"),
    **dict.fromkeys(("is_spoof", "is_attack", "is_fake"), "0"),
    **dict.fromkeys(("labels", "target", "y_true", "ground_truth", "gt"), ""),
}
_BOOLEAN_LABELS = {"true": "1", "yes": "1", "false": "0", "no": "0"}


def normalize_numeric_label(cell: str) -> str:
    """Return an integer or Boolean label as a canonical integer string, or "" for other text.

    >>> [normalize_numeric_label(cell) for cell in ("1.0", "FALSE", "live")]
    ['1', '0', '']
    """
    match = re.fullmatch(r"\+?(-?\d{1,3})([.,]0*)?", cell)
    return str(int(match[1])) if match else _BOOLEAN_LABELS.get(cell.lower(), "")


def is_label(cell: str) -> bool:
    """Return whether `cell` is a class name, a small integer or a Boolean."""
    return is_class_name(cell) or bool(normalize_numeric_label(cell))


def parse_labels(
    table_name: str,
    cells: Sequence[str],
    options: ReaderOptions,
    implied_live_label: str = "",
    paths: Sequence[str] = (),
) -> list[bool | None]:
    """Convert a label column to classes. If any cell is a class name, numeric cells are invalid.

    Args:
        table_name: The name of the file, for error messages.
        cells: The label of each row.
        options: Supplies `live_label`.
        implied_live_label: The live label that the column name or the format implies. Overrides `options`.
        paths: The image path of each row, to check numeric labels against class directories.

    Returns:
        For each row, True if it is live, False if it is a spoof, and None if its label is invalid.

    Raises:
        UserError: If labels are numeric, and the live label is unknown or contradicts the directories.
    """
    number_by_cell = {cell: normalize_numeric_label(cell) for cell in set(cells)}
    class_by_cell = {cell: CLASS_ALIASES.get(normalize_name(cell)) for cell in number_by_cell}
    distinct_numbers = sorted(set(number_by_cell.values()) - {""})
    if not distinct_numbers or any(is_live is not None for is_live in class_by_cell.values()):
        return [class_by_cell[cell] for cell in cells]

    numbers = [number_by_cell[cell] for cell in cells]
    live_label = implied_live_label or normalize_numeric_label(options.live_label)
    inferred_label = _infer_live_label(numbers, paths)
    if not live_label or (len(distinct_numbers) > 1 and live_label not in distinct_numbers):
        suggestion = inferred_label or distinct_numbers[-1]
        raise UserError(
            f"{table_name} has the labels {format_truncated_list(distinct_numbers)}, and tools disagree on "
            f"which is live. If it is {suggestion}, add {options.format_flag('live_label', suggestion)}."
        )
    if inferred_label not in ("", live_label):
        raise UserError(
            f"In {table_name}, the images in live directories have the label {inferred_label}, not "
            f"{live_label}. Pass {options.format_flag('live_label', inferred_label)}, or rename them."
        )
    return [number == live_label if number else None for number in numbers]


def _infer_live_label(numbers: Sequence[str], paths: Sequence[str]) -> str:
    """Return the label that all images in live directories have and none in spoof directories has, or ""."""
    live_numbers = set()
    spoof_numbers = set()
    for number, path in zip(numbers, paths, strict=False):
        classes = set(map(infer_class_label, path.split("/")[:-1])) - {None}
        if classes == {True}:
            live_numbers.add(number)
        elif classes == {False}:
            spoof_numbers.add(number)
    if len(live_numbers) == 1 and spoof_numbers and live_numbers.isdisjoint(spoof_numbers):
        return live_numbers.pop()
    return ""
