"""Opens unlabeled captures as live records, for commands that require only live captures."""

import os
from functools import partial
from pathlib import Path

from lbpnet_jax.data.codecs.formats import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from lbpnet_jax.data.name_aliases import is_class_name
from lbpnet_jax.data.readers import files
from lbpnet_jax.data.readers.directory_names import infer_class_label
from lbpnet_jax.data.records import Dataset, Record

_TABLE_SUFFIXES = (".csv", ".tsv")


def open_unlabeled_captures(source: str) -> Dataset | None:
    """Return live records if `source` is one clip or image, or a directory or zip that has no labels.

    Returns:
        None if `source` does not exist or may have labels: it has a table, or a name that implies a class.
    """
    path = Path(source).expanduser()
    if os.path.isfile(path) and path.suffix.lower() in (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES):  # noqa: PTH113
        return Dataset("folder", [Record(path.name, live=True, load=partial(files.read_file, path))])
    if not (os.path.isdir(path) or files.is_zip_file(path)):  # noqa: PTH112 (`isdir` never raises)
        return None
    source_files = files.list_files(files.resolve_source(path))
    captures = [file for file in source_files if not files.get_skip_reason(file)]
    # Require exactly one entry in `directories`, because multiple directories may be class directories with
    # unrecognized names.
    directories = {file.parts[:-1] for file in captures}
    if len(directories) != 1 or any(file.suffix in _TABLE_SUFFIXES for file in source_files):
        return None
    if any(is_class_name(name) or infer_class_label(name) is False for name in directories.pop()):
        return None
    if any(infer_class_label(Path(file.path).stem) is False for file in captures):
        return None
    skip_reasons = {file.path: files.get_skip_reason(file) for file in source_files}
    records = [Record(file.path, live=True, load=file.read) for file in captures]
    return Dataset(
        "folder", records, skip_reasons={path: reason for path, reason in skip_reasons.items() if reason}
    )
