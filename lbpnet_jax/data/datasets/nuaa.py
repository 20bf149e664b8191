"""The NUAA Photograph Imposter Database (Tan, Li, Liu and Jiang, ECCV 2010)."""

import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from lbpnet_jax.data.datasets.benchmark_dataset import (
    BenchmarkConfig,
    BenchmarkDataset,
    RecordListing,
    read_citation,
)
from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.readers.files import SourceFile, select_unique_file
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode, Unassessable, UserError

_EXPECTED_COUNTS = (1743, 1748, 3362, 5761)
# The suffix of each config's directory names (ClientFace) and list file names (client_train_face.txt).
_SUFFIX_BY_CONFIG = {"normalized": "normalized", "detected": "face", "raw": "raw"}
_SPLIT_BY_SESSION = {"01": "train", "02": "train", "03": "test"}
_CLASS_NAMES = ("client", "imposter")
_FILE_NAME_PATTERN = re.compile(r"(?P<clip>(?P<subject>\d+)_\d+_\d+_(?P<session>\d+))_\d+\.\w+")


class _ImageKey(NamedTuple):
    class_name: str
    path: str  # The relative path in the format of the list files, such as 0001/0001_00_00_01_0.bmp.


class _ListKey(NamedTuple):
    class_name: str
    split: str


def list_records(files: Sequence[SourceFile], config: str) -> RecordListing:
    """Select the images of one config, with splits from the list files or else from the session numbers.

    Args:
        files: The source's files, with zips expanded.
        config: "normalized", "detected" or "raw".

    Returns:
        The listing, which is empty if `files` has no image of `config`.

    Raises:
        UserError: If a file is duplicated or misnamed, or the list files are incomplete or inconsistent.
    """
    suffix = _SUFFIX_BY_CONFIG[config]
    class_by_directory = {class_name + suffix: class_name for class_name in _CLASS_NAMES}
    list_keys = {
        f"{class_name}_{split}_{suffix}.txt": _ListKey(class_name, split)
        for class_name in _CLASS_NAMES
        for split in ("train", "test")
    }
    images: dict[_ImageKey, SourceFile] = {}
    list_files: dict[str, SourceFile] = {}
    for file in files:
        name = file.parts[-1].lower()
        class_name = class_by_directory.get(file.parts[-3].lower()) if len(file.parts) > 2 else None
        if name in list_keys:
            list_files[name] = select_unique_file(list_files.get(name), file)
        elif class_name and file.is_image:
            key = _ImageKey(class_name, "/".join(file.parts[-2:]))
            images[key] = select_unique_file(images.get(key), file)
    if not images:
        return RecordListing((), ())

    notes = []
    missing_lists = sorted(list_keys.keys() - list_files.keys())
    if not list_files:
        splits = {key: _SPLIT_BY_SESSION.get(_parse_file_name(key)["session"], "") for key in images}
        notes.append(
            "NUAA's lists are absent, so the official split is derived from the sessions: "
            "01 and 02 for training, 03 for testing."
        )
    elif missing_lists:
        raise UserError(f"The source lacks NUAA's {', '.join(missing_lists)}. Extract the archive again.")
    else:
        splits = _read_split_lists({list_keys[name]: file for name, file in list_files.items()})
    unused_paths = ["/".join(file.parts[-3:]) for key, file in images.items() if not splits.get(key)]
    if unused_paths:
        notes.append(f"Images that belong to no split were left out: {format_truncated_list(unused_paths)}.")
    records = [_create_record(key, split, suffix, images.get(key)) for key, split in splits.items() if split]
    return RecordListing(records, [*images.values(), *list_files.values()], notes)


def _read_split_lists(list_files: dict[_ListKey, SourceFile]) -> dict[_ImageKey, str]:
    splits: dict[_ImageKey, str] = {}
    for (class_name, split), file in list_files.items():
        try:
            text = file.read().decode("utf-8-sig", errors="replace")
        except Unassessable as error:
            raise UserError(f"{file.parts[-1]} is {error}. Download the archive again.") from error
        rows = (line.split() for line in text.replace("\\", "/").splitlines())
        for path, *_ in filter(None, rows):
            if splits.setdefault(_ImageKey(class_name, path), split) != split:
                raise UserError(
                    f"NUAA's {class_name} lists put {path} in both splits. Restore the original lists."
                )
    return splits


def _parse_file_name(key: _ImageKey) -> re.Match[str]:
    match = _FILE_NAME_PATTERN.fullmatch(key.path.rpartition("/")[2])
    if match is None:
        raise UserError(
            f"NUAA's {key.class_name} image {key.path!r} is not named subject_glasses_pose_session_frame. "
            "Remove it."
        )
    return match


def _create_record(key: _ImageKey, split: str, suffix: str, file: SourceFile | None) -> Record:
    fields = _parse_file_name(key)
    is_live = key.class_name == "client"
    return Record(
        path=f"{key.class_name.title()}{suffix.title()}/{key.path}",
        live=is_live,
        split=split,
        subject=fields["subject"],
        session=fields["session"],
        clip=f"{key.class_name}/{fields['clip']}",
        attack_type="" if is_live else "print",
        load=file.read if file else _raise_missing_file,
    )


def _raise_missing_file() -> NoReturn:
    raise Unassessable(ReasonCode.UNREADABLE, "unreadable: listed but missing")


NUAA = BenchmarkDataset(
    name="nuaa",
    version="1.0.0",
    description="Webcam frames of live subjects and of their printed photographs (Tan et al., ECCV 2010).",
    homepage="https://parnec.nuaa.edu.cn/_upload/tpl/02/db/731/template731/pages/xtan/NUAAImposterDB_download.html",
    configs={
        "normalized": BenchmarkConfig("Aligned grayscale faces, 64x64.", 1, _EXPECTED_COUNTS),
        "detected": BenchmarkConfig("Color face crops.", 3, _EXPECTED_COUNTS),
        "raw": BenchmarkConfig("Whole color frames, 640x480.", 3, _EXPECTED_COUNTS),
    },
    source_description=(
        "the zip or directory with ClientNormalized (normalized), ClientFace (detected) or ClientRaw (raw)"
    ),
    list_records=list_records,
    citation=read_citation("nuaa"),
)
