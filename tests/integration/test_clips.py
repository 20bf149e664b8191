"""Scoring of clips, and training on them."""

from pathlib import Path

import pytest
from PIL import Image

import lbpnet_jax
from tests.helpers.clips import encode_clip
from tests.helpers.small_runs import create_small_config, generate_texture, read_csv_rows

pytestmark = pytest.mark.integration


def create_frames(pattern, seed=0):
    """Return one frame per character of `pattern`: live for "L", spoof for "S", and uniform for "-"."""
    return [
        Image.new("L", (34, 34), index) if code == "-" else generate_texture([50, seed, index], code == "L")
        for index, code in enumerate(pattern)
    ]


@pytest.fixture(scope="module")
def loaded_detector(finished_run):
    return lbpnet_jax.load(finished_run / "detector.safetensors")


@pytest.fixture(scope="module")
def clip_directory(tmp_path_factory):
    """8 live and 8 spoof clips of 10 frames, half of them AVI and half APNG."""
    directory = tmp_path_factory.mktemp("clips")
    for index in range(16):
        label = ("live", "spoof")[index % 2]
        clip_format = ("avi", "PNG")[index % 4 // 2]
        path = directory / label / f"{index}.{clip_format.lower()}"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(encode_clip(create_frames(label[0].upper() * 10, index), clip_format))
    return directory


@pytest.fixture(scope="module")
def workdir(tmp_path_factory):
    return tmp_path_factory.mktemp("clip_run")


@pytest.fixture(scope="module")
def clip_metrics(clip_directory, workdir):
    return lbpnet_jax.train(create_small_config(clip_directory), workdir)


@pytest.fixture(scope="module")
def clip_detector(clip_metrics, workdir):
    return lbpnet_jax.load(workdir / "detector.safetensors")


@pytest.mark.parametrize("clip_format", ["avi", "PNG"])
@pytest.mark.parametrize(
    ("pattern", "verdict", "assessed_count"),
    [
        ("L" * 32, "live", 16),
        ("L" * 30 + "SS", "spoof", 16),
        ("LS", "spoof", 2),
        ("L" * 15 + "-", "live", 15),
        ("L" * 12 + "-" * 4, "live", 12),
        ("-" * 6 + "L" * 10, "live", 10),
        ("-" * 9 + "L" * 7, "unassessed", 7),
        ("-" * 4 + "S" + "L" * 11, "spoof", 12),
        ("L" * 6 + "-" * 4 + "L" * 6, "unassessed", 12),
        ("S" * 12 + "-" * 4, "spoof", 12),
    ],
)
def test_minimum_frame_score_determines_clip_verdict(
    loaded_detector, clip_format, pattern, verdict, assessed_count
):
    content = encode_clip(create_frames(pattern), clip_format)
    clip, *frames = loaded_detector.predict(content, each_frame=True)
    assert clip.verdict == verdict
    assert clip.frames == assessed_count
    assert len(frames) == min(len(pattern), 16)
    lowest_score = min(frame.score for frame in frames if frame.frames)
    assert clip.score == (None if verdict == "unassessed" else lowest_score)


def test_frames_flag_adds_one_row_per_frame(lbpnet, detector):
    Path("in").mkdir()
    Path("in/clip.dat").write_bytes(encode_clip(create_frames("LSL"), "avi"))
    lbpnet("predict", detector, "in", "--frames", "--out=a.csv")
    rows = [(row["path"].removeprefix("in/clip.dat"), row["verdict"]) for row in read_csv_rows(Path("a.csv"))]
    assert rows == [("", "spoof"), ("#0", "live"), ("#1", "spoof"), ("#2", "live")]


def test_predict_writes_one_heatmap_per_clip(lbpnet, detector):
    Path("clip.dat").write_bytes(encode_clip(create_frames("LSL"), "avi"))
    lbpnet("predict", detector, "clip.dat", "--frames", "--heatmaps=heatmaps")
    assert [path.name for path in Path("heatmaps").iterdir()] == ["00001-clip.png"]


def test_metrics_count_each_clip_once(clip_metrics):
    counts = [clip_metrics[split][label] for split in ("dev", "test") for label in ("live", "spoof")]
    assert counts == [6, 6, 2, 2]


def test_training_on_clips_separates_classes(clip_metrics):
    assert clip_metrics["test"]["eer"] == 0


def test_bootstrap_resamples_clips(clip_metrics):
    assert clip_metrics["intervals"]["unit"] == "clip"


def test_evaluation_scores_match_predict(clip_detector, clip_directory, workdir):
    rows = read_csv_rows(workdir / "scores-eval.csv")
    predictions = clip_detector.predict(clip_directory / row["test_label"] for row in rows)
    expected = [float(row["score"]) for row in rows]
    assert [prediction.score for prediction in predictions] == pytest.approx(expected, abs=1e-5)


def test_each_training_clip_contributes_eight_frames(clip_detector):
    assert len(clip_detector.exact_hashes) == 12 * 8


@pytest.mark.parametrize(("durations", "expected"), [([30_000, 40], "unassessed"), ([40, 40], "live")])
def test_dark_frame_is_exempt_for_up_to_half_of_the_duration(loaded_detector, tmp_path, durations, expected):
    dark_frame, live_frame = create_frames("-L")
    dark_frame.save(tmp_path / "clip.png", save_all=True, append_images=[live_frame], duration=durations)
    assert loaded_detector.predict(tmp_path / "clip.png")[0].verdict == expected
