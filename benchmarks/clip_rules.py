"""Measures a face detector's error rates on clips and in sessions, under several clip rules.

python -m benchmarks.clip_rules face CLIPS

CLIPS is a directory with a manifest.csv of `path`, `label` and `subject`. Each frame is scored once, and
the rules are applied to those predictions.
"""

import argparse
import functools
import itertools
import math
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np
from tabulate import tabulate

import lbpnet_jax
from benchmarks.capture_quality import read_manifest
from lbpnet_jax.evaluation.live_calibration import RECOMMENDED_FRAME_COUNT, calibrate_to_camera
from lbpnet_jax.inference.session import DEFAULT_WINDOW_SIZE, Session
from lbpnet_jax.inference.verdicts import ClipRule, aggregate_frame_predictions

SESSION_FRAME_STEP = 4  # Subsample frames to simulate a frame rate above the detector's throughput.
SPLICED_FRAME_COUNTS = (1, 2, 4, 8)
DRAW_COUNT = 30


class ScoredClip(NamedTuple):
    is_live: bool
    sampled_frames: list
    session_frames: list


def score_clip(detector, row):
    _, *sampled_frames = detector.predict(row["path"], each_frame=True)
    with av.open(row["path"]) as container:
        frames = itertools.islice(container.decode(video=0), 0, None, SESSION_FRAME_STEP)
        session_frames = detector.predict(frame.to_ndarray(format="rgb24") for frame in frames)
    return ScoredClip(row["label"] == "live", sampled_frames, session_frames)


def format_rule(rule):
    return f"{rule.outlier_fraction:g}, gap {rule.max_logit_gap:g}"


def is_clip_accepted(frames, threshold, rule):
    return aggregate_frame_predictions(frames, threshold, rule).verdict == "live"


def run_session(frames, threshold, rule):
    """Return whether the verdict is live after each of the predictions `frames`."""
    session = Session(lambda frame, _: frame, threshold, rule, DEFAULT_WINDOW_SIZE, math.inf)
    return [session.update(frame).verdict == "live" for frame in frames]


def format_errors(clips, accepted):
    """Return the counts of rejected live clips and of accepted attacks."""
    is_live = np.array([clip.is_live for clip in clips])
    is_wrong = np.array(accepted) != is_live
    return [f"{is_wrong[mask].sum()} of {mask.sum()}" for mask in (is_live, ~is_live)]


def evaluate_rule(clips, threshold, rule):
    """Return the table rows of one rule."""
    is_accepted = functools.partial(is_clip_accepted, threshold=threshold, rule=rule)
    sessions = [run_session(clip.session_frames, threshold, rule) for clip in clips]
    table = [
        ["Clip", *format_errors(clips, [is_accepted(clip.sampled_frames) for clip in clips])],
        ["Session, last verdict", *format_errors(clips, [verdicts[-1] for verdicts in sessions])],
        ["Session, live at any time", *format_errors(clips, list(map(any, sessions)))],
    ]
    # Collect the attack frames whose per-frame verdict is "spoof", for insertion into each live clip.
    attacks = [
        [frame for frame in clip.sampled_frames if frame.verdict == "spoof"]
        for clip in clips
        if not clip.is_live
    ]
    attacks = [frames for frames in attacks if len(frames) >= max(SPLICED_FRAME_COUNTS)]
    for count in SPLICED_FRAME_COUNTS:
        pairs = itertools.product((clip.sampled_frames for clip in clips if clip.is_live), attacks)
        accepted = [is_accepted(live[:-count] + attack[:count]) for live, attack in pairs]
        table.append([f"Live clip with {count} spoof frames", "", f"{sum(accepted)} of {len(accepted)}"])
    return table


def format_report(clips, threshold, rules):
    any_frame = [any(frame.verdict == "live" for frame in clip.session_frames) for clip in clips]
    table = [["None", "Any one frame", *format_errors(clips, any_frame)]]
    for rule in rules:
        table += [[format_rule(rule), *row] for row in evaluate_rule(clips, threshold, rule)]
    return tabulate(table, ["Rule", "Decision", "Live rejected", "Attacks accepted"], "github")


def measure_calibrated_rates(clips, subjects, threshold, rule):
    """Return the mean error rates of clips and of sessions that are live at any time, as rows of (FRR, FAR).

    In each draw, live frames of half of the `subjects` set the threshold, and the others are tested.
    """
    rng = np.random.default_rng(0)
    subject_ids = np.unique(subjects)
    rates = []
    for _ in range(DRAW_COUNT):
        is_calibration = np.isin(subjects, rng.permutation(subject_ids)[: len(subject_ids) // 2])
        live_clips = [clip for clip in itertools.compress(clips, is_calibration) if clip.is_live]
        frames = [frame for clip in live_clips for frame in clip.sampled_frames if frame.score is not None]
        indices = rng.choice(len(frames), RECOMMENDED_FRAME_COUNT, replace=False)
        new_threshold = calibrate_to_camera([frames[index] for index in indices], threshold).threshold
        test_clips = list(itertools.compress(clips, ~is_calibration))
        accepted = [
            [is_clip_accepted(clip.sampled_frames, new_threshold, rule) for clip in test_clips],
            [any(run_session(clip.session_frames, new_threshold, rule)) for clip in test_clips],
        ]
        is_live = np.array([clip.is_live for clip in test_clips])
        is_wrong = np.array(accepted) != is_live
        rates.append([is_wrong[:, mask].mean(axis=1) for mask in (is_live, ~is_live)])
    return np.mean(rates, axis=0).T


def format_calibrated_report(clips, subjects, threshold, rules):
    table = []
    for rule in rules:
        rates = measure_calibrated_rates(clips, subjects, threshold, rule)
        for decision, row in zip(("Clip", "Session, live at any time"), rates, strict=True):
            table.append([format_rule(rule), decision, *(f"{rate:.1%}" for rate in row)])
    return tabulate(table, ["Rule", "Calibrated decision", "Live rejected", "Attacks accepted"], "github")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("detector")
    parser.add_argument("clips", type=Path)
    arguments = parser.parse_args()
    detector = lbpnet_jax.load(arguments.detector)
    rows = read_manifest(arguments.clips)
    clips = [score_clip(detector, row) for row in rows]
    rules = [ClipRule(), detector.clip_rule]
    print(format_report(clips, detector.threshold, rules), end="\n\n")
    print(format_calibrated_report(clips, [row["subject"] for row in rows], detector.threshold, rules))


if __name__ == "__main__":
    main()
