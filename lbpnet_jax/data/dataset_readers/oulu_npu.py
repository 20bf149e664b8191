"""OULU-NPU (Boulkenafet et al., FG 2017).

    Train_files/, Dev_files/, Test_files/    PHONE_SESSION_USER_FILE.avi
    Protocols/Protocol_N/                    Train.txt, Dev.txt, Test.txt; or Train_1.txt to Test_6.txt

A list has lines such as `+1,1_1_01_1`. The label is +1 for live, and -1 or -2 for an attack.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from lbpnet_jax.data.dataset_readers.dataset_reader import DatasetReader, match_videos
from lbpnet_jax.data.readers import tables
from lbpnet_jax.data.readers.files import SourceFile, create_source_file, walk_directory
from lbpnet_jax.data.readers.labels import normalize_numeric_label
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import UserError

NAME = "OULU-NPU"

_SPLITS = {"train": "train", "dev": "validation", "test": "test"}
# The official APCER is the maximum over the "print" and "replay" attack types, each with two attack
# instruments.
_ATTACK_TYPES = {"1": "", "2": "print", "3": "print", "4": "replay", "5": "replay"}
_INSTRUMENTS = {"1": "", "2": "printer1", "3": "printer2", "4": "display1", "5": "display2"}
_NAME_PATTERN = re.compile(r"(?P<name>(?P<phone>[1-6])_(?P<session>[1-3])_(?P<user>\d\d)_(?P<file>[1-5]))")
_VIDEO_PATTERN = re.compile(rf"/(?P<split>train|dev|test)_files/{_NAME_PATTERN.pattern}$", re.IGNORECASE)
_CELL_PATTERN = re.compile(r'[^\s,;|"]+')
_PROTOCOL_PATTERN = re.compile(r"protocol_\d", re.IGNORECASE)
_LIST_PATTERN = re.compile(r"(?P<split>train|dev|test)(?P<fold>_\d)?\.txt", re.IGNORECASE)


def read_tree(files: Sequence[SourceFile], options: ReaderOptions) -> Dataset | None:
    """Read every video, with the split of its directory."""
    records = [
        _create_record(file, match, match["split"]) for file, match in match_videos(files, _VIDEO_PATTERN)
    ]
    if not records:
        return None
    note = f"All videos of {NAME} are used. For an intra-dataset protocol, pass Protocols/Protocol_N."
    return Dataset(NAME, records, [note], is_benchmark=True)


def read_subset(source: Path, options: ReaderOptions) -> Dataset | None:
    """Read the videos of a protocol's directory, or of one of its lists.

    Raises:
        UserError: If `source` has several protocols or folds, a list is invalid, or the videos are missing.
    """
    if source.name == "Protocols" and (source / "Protocol_1/Dev.txt").is_file():
        raise UserError(f"{source} has all protocols of {NAME}. Pass one, such as {source / 'Protocol_1'}")
    directory = source if source.is_dir() else source.parent
    if not _PROTOCOL_PATTERN.fullmatch(directory.name):
        return None
    candidates = sorted(source.iterdir()) if source.is_dir() else [source]
    matches = {path: _LIST_PATTERN.fullmatch(path.name) for path in candidates}
    lists = {path: match for path, match in matches.items() if match}
    if not any(_NAME_PATTERN.search(tables.read_text(path)) for path in lists):
        return None
    if len({match["fold"] for match in lists.values()}) > 1:
        training_source = ",".join(str(source / f"{split}_1.txt") for split in ("Train", "Dev", "Test"))
        raise UserError(
            f"{source} has one fold for each phone. To evaluate fold 1, pass {source / 'Test_1.txt'}. "
            f"To train on it, pass {training_source}"
        )
    videos = _index_videos(directory)
    records: dict[str, Record] = {}
    for path, match in lists.items():
        for record in _read_list(path, match["split"], videos):
            if record.path in records:
                raise UserError(f"{source} lists {record.path} twice. Restore the original lists.")
            records[record.path] = record
    return Dataset(f"{NAME}/{directory.name}", list(records.values()), is_benchmark=True)


def _index_videos(protocol_directory: Path) -> dict[str, SourceFile]:
    """Return the videos by name. The third ancestor is searched for Protocols/Protocols/Protocol_N."""
    for root in protocol_directory.parents[:3]:
        files = [
            file
            for directory in sorted(root.glob("*_files", case_sensitive=False))
            for file in walk_directory(directory, (root.name, directory.name))
        ]
        videos = {match["name"]: file for file, match in match_videos(files, _VIDEO_PATTERN)}
        if videos:
            return videos
    raise UserError(
        f"{protocol_directory} is a protocol of {NAME}, but its videos are missing. "
        "Extract Train_files, Dev_files and Test_files beside the Protocols directory."
    )


def _read_list(path: Path, split: str, videos: Mapping[str, SourceFile]) -> list[Record]:
    records = []
    for line_number, line in enumerate(tables.read_text(path).splitlines(), 1):
        cells = _CELL_PATTERN.findall(line)
        if not cells:
            continue
        label = normalize_numeric_label(cells[0])
        match = _NAME_PATTERN.fullmatch(cells[-1])
        if match is None or label not in (("1",) if match["file"] == "1" else ("-1", "-2")):
            raise UserError(
                f"{path}, line {line_number} is {line[:80]!r}. Expected a label and the name of a video of "
                "that class, such as +1,1_1_01_1 or -1,1_1_01_2. Restore the original list."
            )
        # For a missing video, create a record whose `load` raises, so that the video is reported as a corrupt
        # file.
        parts = ("", f"{split.title()}_files", f"{match['name']}.avi")
        file = videos.get(match["name"]) or create_source_file(path.with_name(parts[-1]), parts)
        records.append(_create_record(file, match, split))
    if not records:
        raise UserError(f"{path} is empty. Restore the original list.")
    return records


def _create_record(file: SourceFile, match: re.Match[str], split: str) -> Record:
    return Record(
        path=file.path,
        live=match["file"] == "1",
        split=_SPLITS[split.lower()],
        subject=f"oulu-{match['user']}",
        session=match["session"],
        clip=file.path,
        sensor=f"phone{match['phone']}",
        attack_type=_ATTACK_TYPES[match["file"]],
        load=file.read,
        is_clip=True,
        cells={"instrument": _INSTRUMENTS[match["file"]]},
    )


READER = DatasetReader(read_tree, read_subset)
