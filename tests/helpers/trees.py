"""Directory trees of generated images, in the layouts of users' data and of the benchmark data sets."""

import io
import shutil
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

SUBJECTS = [f"p{number}" for number in range(1, 9)]
# One image path per class and split, with varied spellings of the directory names.
MINIMAL_TREE = [
    "Train/Real/a.png",
    "Train/FAKE/Print/b.png",
    "test/bona_fide/c.PNG",
    "test/Attack/print/d.bmp",
]
# The first and the last record of `write_nuaa`'s default output.
FIRST_NUAA_PATH = "ClientNormalized/0001/0001_00_01_01_0.bmp"
LAST_NUAA_PATH = "ImposterNormalized/0002/0002_00_01_03_1.bmp"


def generate_noise_pixels(name, side=8):
    """Return `side` x `side` pixels of grayscale noise, seeded by `name`."""
    return np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (side, side), np.uint8)


def write_images(root, paths, mode="L", side=8):
    """Write `generate_noise_pixels(path)` to each relative path under `root`, and return `root`."""
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(generate_noise_pixels(path, side)).convert(mode).save(root / path)
    return root


def write_subject_tree(root, live_template, spoof_template=None, subjects=SUBJECTS, groups=("",)):
    """Write one image for each class, subject and group, with a file name that starts with the subject ID.

    Args:
        root: The output directory.
        live_template: The directory of a live image, with the placeholders {subject} and {group}.
        spoof_template: The directory of a spoof image. Defaults to `live_template`, with "spoof" for "live".
        subjects: The values of {subject}.
        groups: The values of {group}.

    Returns:
        `root`.
    """
    paths = {
        f"{template.format(subject=subject, group=group)}/{subject}_1.png"
        for template in (live_template, spoof_template or live_template.replace("live", "spoof"))
        for subject in subjects
        for group in groups
    }
    return write_images(root, paths)


def write_nuaa(root, suffix="Normalized", extension="bmp", mode="L", frames=2):
    """Write two subjects in both classes and all three sessions, with list files in NUAA's format."""
    for class_name in ("Client", "Imposter"):
        for split, sessions in (("train", ("01", "02")), ("test", ("03",))):
            names = [
                f"{subject}/{subject}_00_01_{session}_{frame_index}.{extension}"
                for subject in ("0001", "0002")
                for session in sessions
                for frame_index in range(frames)
            ]
            write_images(root, [f"{class_name}{suffix}/{name}" for name in names], mode)
            lines = "".join(name.replace("/", "\\") + "\r\n" for name in names)
            (root / f"{class_name}_{split}_{suffix}.txt".lower()).write_bytes(lines.encode())
        (root / f"{class_name}{suffix}/0001/Thumbs.db").write_bytes(b"\xd0\xcf")
    return root


def zip_directory(directory):
    """Write DIRECTORY.zip, whose only top-level entry is `directory`, and return its path."""
    return Path(shutil.make_archive(str(directory), "zip", directory.parent, directory.name))


def load_record_pixels(record):
    """Decode a record with Pillow alone."""
    return np.asarray(Image.open(io.BytesIO(record.load())))


def assert_noise_pixels(records):
    """Assert that each record has the pixels that `write_images` generates for its path."""
    for record in records:
        np.testing.assert_array_equal(load_record_pixels(record), generate_noise_pixels(record.path))


def get_file_name_subjects(records):
    """Return the true subject IDs of records from `write_subject_tree`."""
    return {record.path.rpartition("/")[2].partition("_")[0] for record in records}


def get_fields_by_path(dataset, *fields):
    """Return a tuple of each record's `fields`, by path."""
    return {record.path: tuple(getattr(record, field) for field in fields) for record in dataset.records}
