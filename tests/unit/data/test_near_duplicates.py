"""Near-duplicate clustering and perceptual hashes, and their effect on splits."""

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from lbpnet_jax.data import near_duplicates
from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.data.splits.protocols import split_dataset

pytestmark = pytest.mark.unit


def add_noise(image, frame_index):
    noise = np.random.default_rng(frame_index).normal(0, 5, (96, 96))
    return Image.fromarray((np.asarray(image) + noise).clip(0, 255).astype(np.uint8))


# Each transform maps (base image, frame index) to the video frame at that index.
FRAME_TRANSFORMS = {
    "noise": add_noise,
    "pan": lambda image, index: image.crop((index, 0, index + 80, 80)),
    "shake": lambda image, index: image.transform(
        (96, 96), Image.Transform.AFFINE, (1, 0, index % 2 * 6, 0, 1, index // 2 * 3)
    ),
    "zoom": lambda image, index: image.resize((40 + 9 * index,) * 2),
    "fade": lambda image, index: ImageEnhance.Brightness(image).enhance(1 - index / 12),
    "mirror": lambda image, index: (ImageOps.mirror(image) if index % 2 else image).resize((60 + index,) * 2),
}


def generate_smooth_image(seed):
    coarse = np.random.default_rng(seed).integers(0, 256, (8, 8), np.uint8)
    return Image.fromarray(coarse).resize((96, 96), Image.Resampling.BICUBIC)


def write_video_frames(root, transform, get_prefix=lambda video, frame_index: ""):
    """Write 6 frames of 12 videos under uninformative file names, and return the video of each path."""
    video_by_path = {}
    for video in range(12):
        label = ("live", "spoof")[video % 2]
        for frame_index in range(6):
            file_number = (frame_index * 12 + video) * 7 % 73
            path = f"{get_prefix(video, frame_index)}{label}/{file_number}.jpg"
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            transform(generate_smooth_image(video), frame_index).save(root / path, quality=90)
            video_by_path[path] = video
    return video_by_path


def collect_audit_warnings(root):
    dataset = load_dataset("folder", root)
    return " ".join(audit_dataset(dataset, split_dataset(dataset)).warnings)


def hash_images(images):
    return near_duplicates.compute_perceptual_hashes(list(map(near_duplicates.compute_thumbnail, images)))


@pytest.mark.parametrize("transform_name", FRAME_TRANSFORMS)
def test_video_frames_are_assigned_to_one_split(tmp_path, transform_name):
    video_by_path = write_video_frames(tmp_path, FRAME_TRANSFORMS[transform_name])
    splits = split_dataset(load_dataset("folder", tmp_path), validation=0.3)
    videos = []
    for records in (splits.train, splits.validation, splits.test):
        videos += {video_by_path[record.path] for record in records}
    assert sorted(videos) == list(range(12))


def test_audit_reports_near_duplicates_across_splits(tmp_path):
    write_video_frames(tmp_path, add_noise, lambda _, frame_index: "test/" if frame_index < 2 else "train/")
    assert "24 of 24 test images have near-duplicates in training" in collect_audit_warnings(tmp_path)


def test_audit_ignores_near_duplicates_within_split(tmp_path):
    write_video_frames(tmp_path, add_noise, lambda video, _: "test/" if video < 2 else "train/")
    assert "near" not in collect_audit_warnings(tmp_path)


def test_approximate_search_finds_known_duplicate_pairs():
    rng = np.random.default_rng(0)
    originals = rng.normal(0, 30, (2000, 1024))
    rows = np.concatenate([originals, originals + rng.normal(0, 6, originals.shape)])
    thumbnails = [row.clip(-127, 127).astype(np.int8).tobytes() for row in rows]
    clusters = near_duplicates.cluster_near_duplicates(thumbnails, [""] * 4000)
    assert not clusters.is_strict
    assert len(set(clusters.labels[:2000])) == 2000
    assert np.mean(np.equal(clusters.labels[:2000], clusters.labels[2000:])) > 0.99


def test_perceptual_hash_matches_only_resized_copies():
    known_hashes = hash_images(generate_smooth_image(seed) for seed in range(200))
    hashes = hash_images(generate_smooth_image(seed).resize((70, 70)) for seed in range(100, 300))
    assert (
        near_duplicates.match_perceptual_hashes(hashes, known_hashes).tolist() == [True] * 100 + [False] * 100
    )
