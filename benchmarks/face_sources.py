"""Measures the face detectors on sources that they were not trained on, with and without calibration.

    python -m benchmarks.face_sources SOURCE... [--train-only=SOURCE] [--workdir=DIR] [--detectors=peer,face]

The trained detector of each source is `--config=face` on all the others. A calibrated row is the mean over
random draws: 20 live frames of half of the subjects set the threshold, and the other subjects are tested.
The peer needs OpenCV, and the files that benchmarks/peers/with_opencv.py names in LBPNET_WEIGHTS.
"""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

import lbpnet_jax
from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.evaluation.live_calibration import RECOMMENDED_FRAME_COUNT, calibrate_to_camera
from lbpnet_jax.evaluation.metrics import Metrics, compute_metrics
from lbpnet_jax.evaluation.score_csv import read_scores, write_scores
from lbpnet_jax.evaluation.scorer import Scorer
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.inference.verdicts import Prediction

DEFAULT_THRESHOLD = 0.5
DRAW_COUNT = 100
SCORE_FILE_NAME = "scores-eval.csv"


class ErrorRates(NamedTuple):
    """Error rates in percent. An unassessed frame counts as rejected."""

    eer: float
    far: float
    frr: float
    hter: float

    @classmethod
    def from_metrics(cls, metrics: Metrics) -> "ErrorRates":
        return cls(*100 * np.array([metrics.eer, metrics.far, metrics.frr, metrics.hter], float))


def score_with_peer(source: Path) -> ScoreSet:
    import cv2

    from benchmarks.peers.with_opencv import SilentFace

    peer = SilentFace()
    records = open_labeled_dataset(source).records
    frames = (cv2.imdecode(np.frombuffer(record.load(), np.uint8), cv2.IMREAD_COLOR) for record in records)
    return ScoreSet(records, np.array([peer.score_frame(frame) for frame in frames], float))


def score_source_dataset(
    detector_name: str, source: Path, all_sources: Sequence[Path], workdir: Path
) -> ScoreSet:
    """Return a detector's scores on `source`. They are stored in `workdir`, and reused if they exist."""
    run_directory = workdir / detector_name / source.name
    score_path = run_directory / SCORE_FILE_NAME
    if score_path.exists():
        return read_scores(score_path)
    run_directory.mkdir(parents=True, exist_ok=True)
    if detector_name == "trained":
        config = lbpnet_jax.load_config("face")
        config.data.source = ",".join(map(str, all_sources))
        config.protocol.update(name="leave_source_out", source=source.name)
        config.report.stress_sample = 0
        lbpnet_jax.train(config, run_directory)
    elif detector_name == "peer":
        write_scores(score_path, score_with_peer(source))
    else:
        records = open_labeled_dataset(source).records
        write_scores(score_path, Scorer(lbpnet_jax.load(detector_name), records)(records))
    return read_scores(score_path)


def generate_calibrated_rates(score_set: ScoreSet, is_one_subject: bool) -> Iterator[ErrorRates]:
    """Yield the rates of each draw. With `is_one_subject`, all calibration frames are of one subject."""
    rng = np.random.default_rng(0)
    subjects = np.array([record.subject for record in score_set.records])
    live_subjects = np.unique(subjects[score_set.live_mask])
    subject_count = 1 if is_one_subject else len(live_subjects) // 2
    for _ in range(DRAW_COUNT):
        is_calibration = np.isin(subjects, rng.permutation(live_subjects)[:subject_count])
        candidates = score_set.scores[is_calibration & score_set.live_mask & score_set.assessed_mask]
        scores = rng.choice(candidates, RECOMMENDED_FRAME_COUNT, len(candidates) < RECOMMENDED_FRAME_COUNT)
        frames = [Prediction("", score, "live", "") for score in scores.tolist()]
        threshold = calibrate_to_camera(frames, DEFAULT_THRESHOLD).threshold
        test_set = score_set.select_indices(np.flatnonzero(~is_calibration))
        yield ErrorRates.from_metrics(compute_metrics(test_set, threshold))


def create_rows(detector_name: str, score_sets: Sequence[ScoreSet]) -> Iterator[list[str]]:
    """Yield a detector's table rows, with a cell for each source and one for their mean."""

    def format_operating_points(title: str, rates: Sequence[ErrorRates]) -> list[str]:
        cells = [f"{rate.far:.1f} / {rate.frr:.1f}" for rate in rates]
        return [detector_name, title, *cells, f"HTER {np.mean([rate.hter for rate in rates]):.2f}"]

    rates = [ErrorRates.from_metrics(compute_metrics(scores, DEFAULT_THRESHOLD)) for scores in score_sets]
    eers = [rate.eer for rate in rates]
    yield [detector_name, "EER", *(f"{eer:.1f}" for eer in eers), f"{np.mean(eers):.2f}"]
    yield format_operating_points("FAR / FRR", rates)
    if detector_name == "peer":
        return
    for title, is_one_subject in (("calibrated", False), ("calibrated on one subject", True)):
        draws = [list(generate_calibrated_rates(scores, is_one_subject)) for scores in score_sets]
        yield format_operating_points(title, [ErrorRates(*np.mean(draw, axis=0)) for draw in draws])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="+", type=Path, help="labeled directories with subject IDs")
    parser.add_argument("--train-only", type=Path, action="append", default=[], help="an untested source")
    parser.add_argument("--workdir", type=Path, default=Path("runs/face_sources"))
    parser.add_argument("--detectors", default="peer,face,trained", help="also takes silent_face")
    arguments = parser.parse_args()
    all_sources = [*arguments.sources, *arguments.train_only]
    rows = []
    for name in arguments.detectors.split(","):
        score_sets = [
            score_source_dataset(name, path, all_sources, arguments.workdir) for path in arguments.sources
        ]
        rows += create_rows(name, score_sets)
    headers = ["Detector", "Rate", *(source.name for source in arguments.sources), "Mean"]
    print(tabulate(rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
