"""CASIA-FASD (Zhang et al., ICB 2012).

train_release/SUBJECT/, test_release/SUBJECT/    1.avi to 8.avi, and HR_1.avi to HR_4.avi
"""

import re
from collections.abc import Sequence

from lbpnet_jax.data.dataset_readers.dataset_reader import DatasetReader, match_videos
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.records import Dataset, Record

NAME = "CASIA-FASD"

_QUALITIES = ("normal", "low", "high")
# The file name at each of `_QUALITIES`, by attack type. Live videos have no attack type.
_VIDEO_NAMES = {
    "": ("1", "2", "HR_1"),
    "warped_photo": ("3", "4", "HR_2"),
    "cut_photo": ("5", "6", "HR_3"),
    "video": ("7", "8", "HR_4"),
}
_VIDEO_PATTERN = re.compile(r"/(?P<split>train|test)_release/(?P<subject>\d+)/(?P<name>[1-8]|HR_[1-4])$")


def read_tree(files: Sequence[SourceFile], options: ReaderOptions) -> Dataset | None:
    """Read every video, with the camera's quality as the sensor."""
    records = [_create_record(file, match) for file, match in match_videos(files, _VIDEO_PATTERN)]
    return Dataset(NAME, records, is_benchmark=True) if records else None


def _create_record(file: SourceFile, match: re.Match[str]) -> Record:
    attack_type = next(key for key, names in _VIDEO_NAMES.items() if match["name"] in names)
    return Record(
        path=file.path,
        live=not attack_type,
        split=match["split"],
        # Subject numbers restart at 1 in each split, so the subject ID includes the split name.
        subject=f"casia-{match['split']}-{int(match['subject']):02}",
        clip=file.path,
        sensor=_QUALITIES[_VIDEO_NAMES[attack_type].index(match["name"])],
        attack_type=attack_type,
        load=file.read,
        is_clip=True,
    )


READER = DatasetReader(read_tree)
