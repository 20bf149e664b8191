"""Idiap's Replay-Attack (Chingovska, Anjos and Marcel, BIOSIG 2012).

train/, devel/, test/
  real/client001_session01_webcam_authenticate_adverse_1.mov
  attack/fixed/, attack/hand/    attack_highdef_client001_session01_highdef_photo_adverse.mov
enroll/                          Live videos for face recognition, which no PAD protocol uses
"""

import re
from collections.abc import Sequence

from lbpnet_jax.data.dataset_readers.dataset_reader import DatasetReader, match_videos
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.records import Dataset, Record

NAME = "Replay-Attack"

_SPLITS = {"train": "train", "devel": "validation", "test": "test"}
_VIDEO_PATTERN = re.compile(
    r"/(?P<split>train|devel|test)/(real|attack/(?P<support>fixed|hand))/"
    r"(attack_(?P<device>print|mobile|highdef)_)?client(?P<client>\d{3})_session\d\d"
    r"(_[a-z]+_(?P<medium>photo|video))?([^/]*_(?P<lighting>controlled|adverse))?[^/]*$"
)
_CLASS_DIRECTORY_PATTERN = re.compile(r"/(train|devel|test)/(real|attack)/")
_ENROLLMENT_PATTERN = re.compile(r"/enroll/(.*/)?client\d{3}_[^/]*$")


def read_tree(files: Sequence[SourceFile], options: ReaderOptions) -> Dataset | None:
    """Read the `grandtest` protocol, which has every attack."""
    records = [_create_record(file, match) for file, match in match_videos(files, _VIDEO_PATTERN)]
    # Other data sets, such as Replay-Mobile, also match `_CLASS_DIRECTORY_PATTERN`, but contain different
    # files.
    labeled_count = sum(1 for _ in match_videos(files, _CLASS_DIRECTORY_PATTERN))
    if len(records) < labeled_count or all(record.live for record in records):
        return None
    skip_reasons = {
        file.path: f"in enroll, which no PAD protocol of {NAME} uses"
        for file, _ in match_videos(files, _ENROLLMENT_PATTERN)
    }
    return Dataset(NAME, records, is_benchmark=True, skip_reasons=skip_reasons)


def _create_record(file: SourceFile, match: re.Match[str]) -> Record:
    return Record(
        path=file.path,
        live=match["support"] is None,
        split=_SPLITS[match["split"]],
        subject=f"replay-{match['client']}",
        clip=file.path,
        attack_type=_get_attack_type(match),
        load=file.read,
        is_clip=True,
        cells={"lighting": match["lighting"] or "", "support": match["support"] or ""},
    )


def _get_attack_type(match: re.Match[str]) -> str:
    """Return "print" or DEVICE_MEDIUM, such as "mobile_video". A shortened file name gives the support."""
    if match["device"] == "print":
        return "print"
    if match["device"] and match["medium"]:
        return f"{match['device']}_{match['medium']}"
    return match["support"] or ""


READER = DatasetReader(read_tree)
