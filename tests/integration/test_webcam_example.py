"""examples/webcam.py on a video file, with a stub detector that accepts bright frames."""

import runpy

import numpy as np
import pytest
from PIL import Image

import lbpnet_jax
from lbpnet_jax.data.images import sample_frames
from tests.helpers.clips import encode_clip
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.stub_server import create_detector

pytestmark = pytest.mark.integration


@pytest.fixture
def example(monkeypatch):
    monkeypatch.setattr(lbpnet_jax, "load", lambda _: create_detector())
    return runpy.run_path(str(REPOSITORY_ROOT / "examples/webcam.py"))


def test_box_color_matches_the_session_verdict(example, tmp_path):
    gradient = np.tile(np.arange(160, dtype=np.uint8) // 4, (128, 1))
    frames = [Image.fromarray(gradient + level).convert("RGB") for level in [190] * 9 + [40] * 2]
    (tmp_path / "clip.mp4").write_bytes(encode_clip(frames))

    example["main"]([str(tmp_path / "clip.mp4"), f"--out={tmp_path / 'overlay.mp4'}"])

    def get_verdict(frame):
        bgr_color = np.asarray(frame.image)[40:100, 0, ::-1].mean(axis=0)
        colors = example["BGR_COLORS"]
        return min(colors, key=lambda verdict: np.linalg.norm(bgr_color - colors[verdict]))

    verdicts = list(map(get_verdict, sample_frames(tmp_path / "overlay.mp4")))
    assert verdicts == ["unassessed"] * 7 + ["live"] * 2 + ["spoof"] * 2


def test_missing_video_source_is_reported(example, tmp_path, capsys):
    with pytest.raises(SystemExit):
        example["main"]([str(tmp_path / "missing.mp4")])
    assert "cannot read a frame" in capsys.readouterr().err
