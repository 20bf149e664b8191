"""Overwrite protection: an output replaces only a file of the type that the same command writes."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path

from lbpnet_jax.data.codecs.formats import HEATMAP_SOFTWARE_TAG, SeekableFile, read_png_software_tag
from lbpnet_jax.errors import UserError
from lbpnet_jax.system import atomic

_CSV_HEADER = re.compile(rb"path,score,verdict,reason(,x,y,width,height,faces,frames(,reason_code)?)?\r?\n")
_LIVDET_LINE = re.compile(rb"(-1000|100|[1-9]?\d)\r?\n")


def _is_predictions_csv(file: SeekableFile) -> bool:
    return bool(_CSV_HEADER.match(file.read(100)))


def _is_livdet_score_file(file: SeekableFile) -> bool:
    distinct_lines = set(file.readlines(2**20))
    if not all(map(_LIVDET_LINE.fullmatch, distinct_lines)):
        file.seek(0)
        return _is_predictions_csv(file)
    # Several distinct values that are all single digits probably indicate a label file, not a score file.
    return len(distinct_lines) == 1 or max(abs(int(line)) for line in distinct_lines) > 9


def _is_detector_file(file: SeekableFile) -> bool:
    header_length = int.from_bytes(file.read(8), "little")
    return header_length < 2**27 and b'"format":"lbpnet-jax detector"' in file.read(header_length)


def _is_onnx_export(file: SeekableFile) -> bool:
    # These bytes encode the ONNX model's `producer_name` field.
    return file.read(14)[2:] == b"\x12\x0albpnet-jax"


def _is_heatmap(file: SeekableFile) -> bool:
    return read_png_software_tag(file) == HEATMAP_SOFTWARE_TAG


OUTPUT_KINDS: Mapping[str, Callable[[SeekableFile], bool]] = {
    "file of predictions": _is_predictions_csv,
    "file of LivDet scores": _is_livdet_score_file,
    "detector file": _is_detector_file,
    "exported detector": _is_onnx_export,
    "heat map": _is_heatmap,
}


def require_replaceable_file(path: Path, kind: str, flag: str, *inputs: str | Path) -> None:
    """Check that an output may be written, and create its parent directory. Call this before computing it.

    Args:
        path: The output's path.
        kind: A key of `OUTPUT_KINDS`.
        flag: The flag that gave `path`, for the error message.
        *inputs: The files that the command reads.

    Raises:
        UserError: If `path` is a directory, an input, a training run's detector, or a file of another kind.
    """
    if path.is_dir():
        raise UserError(f"{flag} needs a file name, but {path} is a directory.")
    if atomic.is_stream(path):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        return
    target = path.resolve()
    if any(os.path.exists(name) and path.samefile(name) for name in inputs):  # noqa: PTH110 (never raises)
        reason = "it is an input"
    elif target.name == "detector.safetensors" and target.with_name("metrics.json").exists():
        reason = "it is a training run's result"
    else:
        with path.open("rb") as file:
            if not path.stat().st_size or OUTPUT_KINDS[kind](file):
                return
        reason = f"expected an existing {kind}"
    raise UserError(f"Refusing to overwrite {path}: {reason}. Give {flag} another path.")
