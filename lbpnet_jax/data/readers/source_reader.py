"""Opens one directory, zip or manifest in place. Nothing is copied, so no cache can become stale."""

import dataclasses
import os
import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.name_aliases import SPLIT_ALIASES, fold_case
from lbpnet_jax.data.readers import files, tables
from lbpnet_jax.data.readers.directory_names import find_split_alias, infer_class_label
from lbpnet_jax.data.readers.file_index import FileIndex
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.manifest import parse_manifest
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.readers.tree import read_directory_tree
from lbpnet_jax.data.records import Dataset, Record, sort_records_by_path
from lbpnet_jax.errors import UserError

MANIFEST_FILE_NAME = "manifest.csv"

_UNLISTED_REASON = "not in the manifest"
_ARCHIVE_PATTERN = re.compile(r"\.(tar(\.\w+)?|tgz|rar|7z|zip\.\d+)$", re.IGNORECASE)
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".json", ".jsonl")


def open_source(
    source: Path, options: ReaderOptions, detect_dataset: Callable[[list[SourceFile]], Dataset | None]
) -> Dataset:
    """List the labeled samples of a source, without decoding any.

    Args:
        source: A manifest file, or a directory or zip. The latter is read through its manifest.csv if it has
            one, otherwise as a known data set if it is one, and otherwise as a labeled directory tree.
        options: The layout and the live label.
        detect_dataset: Returns the public data set or the export that a list of files contains, or None.

    Returns:
        The records, sorted by path, and the skip reason of every other file.

    Raises:
        UserError: If the source has no images, or its labels, splits or subjects are invalid or ambiguous.
    """
    if source.is_dir() or files.is_zip_file(source):
        source_files = files.list_files(source)
        dataset = (
            _open_embedded_manifest(source_files, options)
            or _open_detected_dataset(detect_dataset(source_files), options)
            or _open_directory_dataset(source_files, options)
        )
    else:
        _reject_unsupported_archives([source.name])
        dataset = _open_manifest_file(source, options)
    if not dataset.records:
        _reject_unsupported_archives(sorted(dataset.skip_reasons))
        raise UserError(
            f"{source} has no images. Pass a manifest, or a directory with live and spoof subdirectories."
        )
    if dataset.is_benchmark:
        return dataset
    return dataclasses.replace(dataset, records=sort_records_by_path(dataset.records))


def _reject_unsupported_archives(paths: Sequence[str]) -> None:
    """Raise a UserError if any of `paths` is an archive that cannot be read in place."""
    archives = format_truncated_list(filter(_ARCHIVE_PATTERN.search, paths))
    if archives:
        raise UserError(
            f"Only a single-part zip is read in place. Extract {archives}, and pass the directory."
        )


def _open_detected_dataset(dataset: Dataset | None, options: ReaderOptions) -> Dataset | None:
    return dataset and dataclasses.replace(dataset, records=_apply_layout(dataset.records, options))


def _open_embedded_manifest(source_files: list[SourceFile], options: ReaderOptions) -> Dataset | None:
    """Read the manifest.csv in the deepest directory that contains all visible files, if there is one."""
    visible_files = [file for file in source_files if not file.skip_reason]
    # `commonprefix` compares tuples by element, so it returns whole path components.
    root_parts = os.path.commonprefix([file.parts[:-1] for file in visible_files])  # noqa: RUF071
    root_depth = len(root_parts)
    root_files = (file for file in visible_files if len(file.parts) == root_depth + 1)
    manifest = next((file for file in root_files if fold_case(file.parts[-1]) == MANIFEST_FILE_NAME), None)
    if manifest is None:
        return None
    text = tables.read_source_text(manifest)
    base_directory = Path(manifest.location) if manifest.is_zip_member else Path(manifest.location).parent
    available_files = [
        dataclasses.replace(file, parts=file.parts[root_depth - 1 :])
        for file in source_files
        if len(file.parts) > root_depth and file is not manifest
    ]
    return _create_manifest_dataset(manifest.full_path, text, base_directory, available_files, options)


def _open_manifest_file(path: Path, options: ReaderOptions) -> Dataset:
    """Read a manifest that was passed as the source, and report the unlisted files near its images."""
    text = tables.read_text(path)
    records = parse_manifest(str(path), text, options, lambda _: bytes)
    available_files = [
        dataclasses.replace(file, parts=("", os.path.relpath(file.location, path.parent)))
        for root in _find_image_roots(records, path.parent)
        for file in files.walk_directory(root)
        if file.location != str(path)
    ]
    dataset = _create_manifest_dataset(str(path), text, path.parent, available_files, options)
    if fold_case(path.name) == MANIFEST_FILE_NAME:
        return dataset
    # A manifest not named manifest.csv may be in a directory with unrelated files, so report only unlisted
    # images and videos.
    skip_reasons = {
        file.path: _UNLISTED_REASON
        for file in available_files
        if file.path in dataset.skip_reasons and not files.get_skip_reason(file)
    }
    return dataclasses.replace(dataset, skip_reasons=skip_reasons)


def _find_image_roots(records: list[Record], base_directory: Path) -> list[Path]:
    """Return the directories to search for unlisted files: usually the common ancestor of all images."""
    directories = {os.path.normpath(base_directory / posixpath.dirname(record.path)) for record in records}
    root = Path(os.path.commonpath(directories or [base_directory]))
    # If `root` is a class directory, ascend to its parent to include the sibling class directories. Stop at
    # `base_directory` or the file system root.
    final_roots = (Path(os.path.normpath(base_directory)), Path(root.anchor))
    while root not in final_roots and (not root.is_dir() or infer_class_label(root.name) is not None):
        root = root.parent
    # A `root` with at most 3 components may be a whole disk or home directory, which is too large to
    # traverse.
    if len(root.parts) <= 3:
        return sorted(map(Path, directories))
    return [root]


def _create_manifest_dataset(
    name: str, text: str, base_directory: Path, available_files: list[SourceFile], options: ReaderOptions
) -> Dataset:
    """Match manifest rows to files by path, and give every other file a skip reason."""
    index = FileIndex(available_files, base_directory)
    unlisted_files = {file.path: file for file in available_files}

    def create_loader(path: str) -> Callable[[], bytes]:
        file = index.resolve_path(path)
        unlisted_files.pop(file.path, None)
        return file.read

    records = _apply_layout(parse_manifest(name, text, options, create_loader), options)
    skip_reasons = {
        path: files.get_skip_reason(file) or _UNLISTED_REASON for path, file in unlisted_files.items()
    }
    return Dataset("folder", records, skip_reasons=skip_reasons)


def _apply_layout(records: Sequence[Record], options: ReaderOptions) -> Sequence[Record]:
    """Set each record's subject, session and sensor from its path, according to `options.layout`.

    A path without a class directory gets `record.label` as its last directory. Without a layout, or if any
    record has a subject, `records` is returned unchanged.
    """
    if not options.layout or not records or any(record.subject for record in records):
        return records
    tree_files = []
    for record in records:
        *directories, file_name = record.path.split("/")
        if all(infer_class_label(directory) is None for directory in directories):
            directories.append(record.label)
        tree_files.append(SourceFile(("", *directories, file_name), record.load, location=""))
    return [
        dataclasses.replace(
            record,
            subject=tree_record.subject,
            session=record.session or tree_record.session,
            sensor=record.sensor or tree_record.sensor,
        )
        for record, tree_record in zip(records, read_directory_tree(tree_files, options).records, strict=True)
    ]


def _open_directory_dataset(source_files: list[SourceFile], options: ReaderOptions) -> Dataset:
    source_files = _strip_zip_root(source_files)
    images = []
    skip_reasons = {}
    for file in source_files:
        reason = files.get_skip_reason(file)
        if reason:
            skip_reasons[file.path] = reason
        else:
            images.append(file)
    dataset = read_directory_tree(images, options) if images else Dataset("folder", [])
    if not any(record.split for record in dataset.records):
        _reject_split_lists(source_files)
    return dataclasses.replace(dataset, skip_reasons=skip_reasons)


def _strip_zip_root(source_files: list[SourceFile]) -> list[SourceFile]:
    """Make the only top-level directory of a zip the root, unless it names a split or a class."""
    if not source_files or not all(file.is_zip_member and len(file.parts) > 2 for file in source_files):
        return source_files
    zip_name, root_name = source_files[0].parts[:2]
    if any(file.parts[1] != root_name for file in source_files):
        return source_files
    if root_name != zip_name and (find_split_alias(root_name) or infer_class_label(root_name) is not None):
        return source_files
    return [dataclasses.replace(file, parts=file.parts[1:]) for file in source_files]


def _reject_split_lists(source_files: list[SourceFile]) -> None:
    """Raise a UserError for files like train.txt and test.txt, which a generated split would ignore."""
    list_by_split = {}
    for file in source_files:
        if file.suffix in _TABLE_SUFFIXES and len(file.parts) <= 3:
            alias = find_split_alias(file.parts[-1])
            if alias:
                list_by_split[SPLIT_ALIASES[alias]] = file.path if file.is_zip_member else file.location
    if "train" in list_by_split and len(list_by_split) > 1:
        raise UserError(
            "These lists appear to define your own split. Pass them as the source, outside any zip, "
            f"or move them: {','.join(list_by_split.values())}"
        )
