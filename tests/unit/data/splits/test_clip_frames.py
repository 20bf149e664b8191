"""Expansion of training clips into frames."""

import io

import av
import numpy as np
import pytest

from lbpnet_jax.data.images import read_image, sample_frames
from lbpnet_jax.data.readers.decoding import compute_pixel_digest
from lbpnet_jax.data.readers.verification import annotate_near_duplicates
from lbpnet_jax.data.records import Dataset, Record
from lbpnet_jax.data.splits import clip_frames
from lbpnet_jax.data.splits.clip_frames import expand_clips_to_frames
from lbpnet_jax.errors import UserError
from tests.helpers.clips import create_noise_frames, encode_clip, encode_tagged_video

pytestmark = pytest.mark.unit

HLG_TAGS = {"color_primaries": 9, "color_trc": 18, "colorspace": 9, "color_range": 1}


def create_clip_record(content):
    return Record("clip", live=True, digest="clip digest", load=lambda: content, is_clip=True)


@pytest.fixture(scope="module")
def hdr_clip():
    signal = np.linspace([0.2, 0.3, 0.4], [0.7, 0.6, 0.5], 64)[None].repeat(64, axis=0)
    return encode_tagged_video(signal, HLG_TAGS)


@pytest.fixture(scope="module")
def unconverted_frame(hdr_clip):
    with av.open(io.BytesIO(hdr_clip)) as container:
        return next(container.decode()).to_image()


def test_clip_is_replaced_by_evenly_spaced_frames():
    clip = create_clip_record(encode_clip(create_noise_frames(16), "avi"))
    records = expand_clips_to_frames([Record("still", live=True), clip])
    assert [record.path for record in records] == ["still", *(f"clip#{index}" for index in range(1, 16, 2))]


def test_frames_beyond_storage_limit_have_same_pixels(monkeypatch):
    clip = create_clip_record(encode_clip(create_noise_frames(16), "avi"))
    stored_records = expand_clips_to_frames([clip])
    monkeypatch.setattr(clip_frames, "MAX_STORED_FRAME_BYTES", 0)
    monkeypatch.setattr(clip_frames, "_read_byte_range", None)
    for actual, expected in zip(expand_clips_to_frames([clip]), stored_records, strict=True):
        assert actual == expected
        np.testing.assert_array_equal(read_image(actual.load()), read_image(expected.load()))


def test_only_first_frame_retains_clip_digest():
    records = expand_clips_to_frames([create_clip_record(encode_clip(create_noise_frames(3), "avi"))])
    assert [record.digest == "clip digest" for record in records] == [True, False, False]


def test_undecodable_clip_raises_user_error():
    with pytest.raises(UserError, match=r"Cannot decode the clip clip \(unreadable"):
        expand_clips_to_frames([create_clip_record(b"junk")])


def test_hdr_training_frame_equals_scored_frame(hdr_clip, unconverted_frame):
    (record,) = expand_clips_to_frames([create_clip_record(hdr_clip)])
    (scored_frame,) = sample_frames(hdr_clip)
    np.testing.assert_array_equal(read_image(record.load()), scored_frame.image)
    assert scored_frame.image.tobytes() != unconverted_frame.tobytes()


def test_hdr_clip_digest_covers_unconverted_pixels(hdr_clip, unconverted_frame):
    """The content hash of a stored run was computed from these digests."""
    dataset, _ = annotate_near_duplicates(Dataset("folder", [create_clip_record(hdr_clip)]))
    assert dataset.records[0].digest == compute_pixel_digest(unconverted_frame)
