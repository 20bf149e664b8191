"""MSU-MFSD (Wen, Han and Jain, IEEE TIFS 2015).

train_sub_list.txt, test_sub_list.txt    One subject number on each line
scene01/real/                            real_client001_android_SD_scene01.mp4
scene01/attack/                          attack_client001_laptop_SD_ipad_video_scene01.mov
"""

import re
from collections.abc import Sequence

from lbpnet_jax.data.dataset_readers.dataset_reader import DatasetReader, match_videos
from lbpnet_jax.data.readers import tables
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.errors import UserError

NAME = "MSU-MFSD"

_SPLIT_BY_LIST_NAME = {"train_sub_list.txt": "train", "test_sub_list.txt": "test"}
_VIDEO_PATTERN = re.compile(
    r"/(?P<class>real|attack)/(?P=class)_client(?P<client>\d{3})_(?P<camera>android|laptop)_SD_"
    r"((?P<attack>ipad_video|iphone_video|printed_photo)_)?scene\d\d$"
)


def read_tree(files: Sequence[SourceFile], options: ReaderOptions) -> Dataset | None:
    """Read every video, with the split of its subject. Without the two lists, no record has a split.

    Raises:
        UserError: If a list is invalid, or the lists give a subject both splits or none.
    """
    matches = list(match_videos(files, _VIDEO_PATTERN))
    if not matches:
        return None
    list_files = [file for file in files if file.parts[-1] in _SPLIT_BY_LIST_NAME]
    list_names = " and ".join(_SPLIT_BY_LIST_NAME)
    if not list_files:
        note = f"The official split of {NAME} is not used. For it, pass the directory with {list_names}."
        return Dataset(NAME, [_create_record(file, match, "") for file, match in matches], [note])
    split_by_subject = _read_subject_splits(list_files)
    records = []
    for file, match in matches:
        subject = int(match["client"])
        if subject not in split_by_subject:
            raise UserError(f"Subject {subject:02} of {NAME} is in no list. Restore {list_names}.")
        records.append(_create_record(file, match, split_by_subject[subject]))
    return Dataset(NAME, records, is_benchmark=True)


def _read_subject_splits(list_files: Sequence[SourceFile]) -> dict[int, str]:
    split_by_subject: dict[int, str] = {}
    for file in list_files:
        split = _SPLIT_BY_LIST_NAME[file.parts[-1]]
        for token in tables.read_source_text(file).split():
            if not re.fullmatch(r"\d{1,3}", token):
                raise UserError(f"{file.full_path} has {token[:40]!r}. Expected one subject number per line.")
            if split_by_subject.setdefault(int(token), split) != split:
                raise UserError(f"Subject {token} of {NAME} is in both splits. Restore the original lists.")
    return split_by_subject


def _create_record(file: SourceFile, match: re.Match[str], split: str) -> Record:
    return Record(
        path=file.path,
        live=match["class"] == "real",
        split=split,
        subject=f"msu-{match['client']}",
        clip=file.path,
        sensor=match["camera"],
        attack_type=match["attack"] or "",
        load=file.read,
        is_clip=True,
    )


READER = DatasetReader(read_tree)
