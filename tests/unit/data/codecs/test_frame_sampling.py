"""Sampling of a clip's frames for scoring."""

import io

import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.data.codecs.frame_sampling import sample_frame_indices
from lbpnet_jax.data.images import get_relative_frame_time, sample_frames
from tests.helpers.clips import create_noise_frames, encode_clip

pytestmark = pytest.mark.unit

DIGESTS = [bytes([seed]) for seed in range(100)]


def sample_uniform_clip(frame_count: int, digest: bytes) -> list[int]:
    return sample_frame_indices(np.ones(frame_count), np.ones(frame_count, bool), digest)


def get_sampled_indices(source: bytes | Image.Image) -> list[int]:
    return [frame.index for frame in sample_frames(source)]


@pytest.mark.parametrize("frame_count", [1, 2, 16, 17, 31, 36_000])
def test_sample_has_distinct_indices_from_first_to_last(frame_count):
    indices = sample_uniform_clip(frame_count, b"digest")
    assert len(set(indices)) == min(frame_count, 16)
    assert (indices[0], indices[-1]) == (0, frame_count - 1)


def test_frame_sample_is_stratified():
    assert all(np.diff(sample_uniform_clip(142, digest)).max() < 20 for digest in DIGESTS)


def test_every_frame_can_be_sampled():
    assert {index for digest in DIGESTS for index in sample_uniform_clip(100, digest)} == set(range(100))


def test_long_duration_frame_is_added_to_base_sample():
    durations = np.ones(91)
    durations[40] = 10_000
    for digest in DIGESTS:
        indices = sample_frame_indices(durations, np.ones(91, bool), digest)
        assert set(indices) >= {40, *sample_uniform_clip(91, digest)}


@pytest.mark.parametrize("clip_format", ["mp4", "avi"])
def test_distinct_frames_are_sampled_despite_repeated_frames(clip_format):
    repeated_frames = [Image.new("L", (32, 32), 100)] * 300
    content = encode_clip(repeated_frames + create_noise_frames(20) + repeated_frames, clip_format)
    assert sum(300 <= index < 320 for index in get_sampled_indices(content)) >= 2


@pytest.mark.parametrize("clip_format", ["mp4", "webm", "GIF"])
def test_frame_sample_depends_only_on_clip_content(clip_format):
    frames = create_noise_frames(80)
    content = encode_clip(frames, clip_format)
    edited_content = encode_clip(frames[:-1] + create_noise_frames(1, seed=1), clip_format)
    assert get_sampled_indices(content) == get_sampled_indices(content) != get_sampled_indices(edited_content)


def test_pil_animation_yields_same_sample_as_its_file():
    content = encode_clip(create_noise_frames(40), "GIF")
    assert get_sampled_indices(Image.open(io.BytesIO(content))) == get_sampled_indices(content)


@pytest.mark.parametrize("x264_options", ["open-gop=1:bframes=3:b-adapt=0", "intra-refresh=1"])
def test_sampled_frames_match_their_indices(x264_options):
    images = [Image.new("L", (48, 32), 20 + 2 * index) for index in range(90)]
    frames = list(sample_frames(encode_clip(images, x264_options=f"keyint=10:scenecut=0:{x264_options}")))
    assert (frames[0].index, frames[-1].index) == (0, 89)
    levels = [np.mean(frame.image) for frame in frames]
    assert levels == pytest.approx([20 + 2 * frame.index for frame in frames], abs=1.6)


def test_relative_frame_time_is_weighted_by_duration():
    content = encode_clip(create_noise_frames(10), "mov", last_duration=11)
    assert get_relative_frame_time(content, 4) == pytest.approx(4.5 / 20)
