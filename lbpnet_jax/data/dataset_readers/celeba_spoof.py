"""CelebA-Spoof (Zhang et al., ECCV 2020).

    Data/train/SUBJECT/live/000001.jpg, Data/test/SUBJECT/spoof/000002.png
    metas/intra_test/, metas/protocol1/, metas/protocol2/NAME/    train_label.json, test_label.json

A label file maps each path, relative to the root, to 44 integers: 40 face attributes, the spoof type, the
illumination, the environment, and 0 for live or 1 for spoof.
"""

import functools
import json
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from lbpnet_jax.data.dataset_readers.dataset_reader import DatasetReader
from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.readers import tables
from lbpnet_jax.data.readers.file_index import FileIndex
from lbpnet_jax.data.readers.files import SourceFile, create_source_file, read_file
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import UserError

NAME = "CelebA-Spoof"

_DEFAULT_PROTOCOL = ("metas", "intra_test")
_SPLIT_BY_FILE_NAME = {"train_label.json": "train", "test_label.json": "test"}
_IMAGE_PATTERN = re.compile(r"Data/(train|test)/(?P<subject>[^/.]+)/(live|spoof)/[^/]+")
_LABEL_COUNT = 44
_SPOOF_TYPE_INDEX = 40
_ILLUMINATION_INDEX = 41
_ENVIRONMENT_INDEX = 42
_IS_SPOOF_INDEX = 43
_ATTACK_TYPES = {
    0: "",
    1: "photo",
    2: "poster",
    3: "a4",
    4: "face_mask",
    5: "upper_body_mask",
    6: "region_mask",
    7: "pc",
    8: "pad",
    9: "phone",
    10: "3d_mask",
}
_ILLUMINATIONS = {1: "normal", 2: "strong", 3: "back", 4: "dark"}
_ENVIRONMENTS = {1: "indoor", 2: "outdoor"}

_LoaderFactory = Callable[[str], Callable[[], bytes]]


def read_tree(files: Sequence[SourceFile], options: ReaderOptions) -> Dataset | None:
    """Read the intra_test protocol."""
    label_files = [
        file
        for file in files
        if file.parts[-1] in _SPLIT_BY_FILE_NAME and file.parts[-3:-1] == _DEFAULT_PROTOCOL
    ]
    if not label_files:
        return None
    prefix = "".join(f"{name}/" for name in label_files[0].parts[1:-3])
    images = [file for file in files if file.is_image and file.path.startswith(f"{prefix}Data/")]
    if not images:
        return None
    index = FileIndex(images, label_files[0].source_root)
    records = _read_records(label_files, prefix, lambda path: index.resolve_path(path).read)
    unlisted_paths = {file.path for file in images} - {record.path for record in records}
    skip_reasons = dict.fromkeys(sorted(unlisted_paths), "not listed in metas/intra_test")
    return Dataset(NAME, records, _describe_relabeling(records), is_benchmark=True, skip_reasons=skip_reasons)


def read_subset(source: Path, options: ReaderOptions) -> Dataset | None:
    """Read a protocol's directory or label file, or Data, Data/train or Data/test, without listing images.

    Raises:
        UserError: If `source` is a directory of several protocols, or a label file is invalid.
    """
    roots = (path.parent for path in (source, *source.parents[:3]) if path.name in ("metas", "Data"))
    root = next((path for path in roots if (path / "metas").is_dir() and (path / "Data").is_dir()), None)
    if root is None:
        return None
    paths = _find_label_files(source, root)
    if not paths:
        return None
    protocols = sorted({str(path.parent) for path in paths})
    if len(protocols) > 1:
        raise UserError(f"{source} has several protocols of {NAME}. Pass one of: {', '.join(protocols)}")
    label_files = [create_source_file(path, (path.name,)) for path in paths]
    records = _read_records(label_files, "", lambda path: functools.partial(read_file, f"{root}/{path}"))
    name = f"{NAME}/{paths[0].parent.name}"
    return Dataset(name, records, _describe_relabeling(records), is_benchmark=True)


def _find_label_files(source: Path, root: Path) -> list[Path]:
    """Return the label files that `source` selects. A .txt list selects its JSON, which has spoof types."""
    default_directory = root.joinpath(*_DEFAULT_PROTOCOL)
    if source == root / "Data":
        paths = list(default_directory.glob("*.json"))
    elif source.parent == root / "Data":
        paths = [default_directory / f"{source.name}_label.json"]
    elif source.is_dir():
        paths = list(source.rglob("*.json"))
    else:
        paths = [source.with_suffix(".json")]
    return sorted(path for path in paths if path.name in _SPLIT_BY_FILE_NAME and path.is_file())


def _read_records(
    label_files: Sequence[SourceFile], prefix: str, create_loader: _LoaderFactory
) -> list[Record]:
    records: dict[str, Record] = {}
    for file in label_files:
        for record in _parse_label_file(file, prefix, create_loader):
            if record.path in records:
                raise UserError(f"{record.path} is in two label files of {NAME}. Restore the original files.")
            records[record.path] = record
    return list(records.values())


def _parse_label_file(file: SourceFile, prefix: str, create_loader: _LoaderFactory) -> Iterator[Record]:
    try:
        labels_by_path = json.loads(tables.read_source_text(file))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{file.full_path} is not valid JSON: {error}.") from None
    if not isinstance(labels_by_path, dict) or not labels_by_path:
        raise UserError(f"{file.full_path} must be a JSON object of paths and labels, as {NAME} ships it.")
    for path, labels in labels_by_path.items():
        match = _IMAGE_PATTERN.fullmatch(path)
        if match is None or not _is_label_vector(labels):
            raise UserError(
                f"{file.full_path} has an invalid entry for {path[:200]!r}. Expected a path like "
                f"Data/test/1/live/1.jpg, with {_LABEL_COUNT} integers of which the last is 0 or 1."
            )
        is_live = labels[_IS_SPOOF_INDEX] == 0
        yield Record(
            path=prefix + path,
            live=is_live,
            split=_SPLIT_BY_FILE_NAME[file.parts[-1]],
            subject=sys.intern(f"celeba-{match['subject']}"),
            attack_type="" if is_live else _ATTACK_TYPES[labels[_SPOOF_TYPE_INDEX]],
            load=create_loader(prefix + path),
            cells=_get_conditions(labels[_ILLUMINATION_INDEX], labels[_ENVIRONMENT_INDEX]),
        )


@functools.cache
def _get_conditions(illumination: int, environment: int) -> Mapping[str, str]:
    """Return the `Record.cells` that all images with these codes share. A live image has the code 0."""
    return {
        "illumination": _ILLUMINATIONS.get(illumination, ""),
        "environment": _ENVIRONMENTS.get(environment, ""),
    }


def _is_label_vector(labels: object) -> bool:
    return (
        isinstance(labels, list)
        and len(labels) == _LABEL_COUNT
        and all(isinstance(label, int) for label in labels[_SPOOF_TYPE_INDEX:])
        and labels[_IS_SPOOF_INDEX] in (0, 1)
        and labels[_SPOOF_TYPE_INDEX] in range(len(_ATTACK_TYPES))
    )


def _describe_relabeling(records: Sequence[Record]) -> list[str]:
    """Return a note if any label differs from the image's class directory."""
    paths = [record.path for record in records if record.path.split("/")[-2] != record.label]
    if not paths:
        return []
    return [
        f"The label files of {NAME} contradict the class directory of {len(paths):,} images, and take "
        f"precedence: {format_truncated_list(paths, 2)}."
    ]


READER = DatasetReader(read_tree, read_subset)
