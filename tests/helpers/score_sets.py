"""Factories of `ScoreSet` objects for the evaluation tests."""

import dataclasses
import math

import numpy as np

from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode
from lbpnet_jax.evaluation.scores import ScoreSet

# Pairs of reason messages that share a `ReasonCode`. The second pair's text does not match its code.
REASON_MESSAGE_PAIRS = [("too small: 3x3", "too small: 4x4"), ("Move closer.", "unreadable: at this size")]


def create_score_set(live=(), **attacks):
    """Build a score set. `create_score_set([0.9], latex=[0.1, 0.2])` has 1 live sample and 2 attacks."""
    attack_types = [""] * len(live)
    scores = list(live)
    for attack_type, attack_scores in attacks.items():
        attack_types += [attack_type] * len(attack_scores)
        scores += list(attack_scores)
    records = [Record(f"{index}.png", not name, attack_type=name) for index, name in enumerate(attack_types)]
    return create_score_set_from_records(records, scores)


def create_score_set_from_records(records, scores):
    """Build a score set in which each NaN score has the reason "blank image"."""
    scores = np.array(scores, dtype=float)
    return ScoreSet(records, scores, ["blank image" if np.isnan(score) else "" for score in scores])


def replace_record_fields(score_set, **fields):
    records = [dataclasses.replace(record, **fields) for record in score_set.records]
    return create_score_set_from_records(records, score_set.scores)


def create_partly_assessed_set():
    """Return a score set with an APNRR of 0.2 and a BPNRR of 0.25."""
    return create_score_set([0.9, 0.8, 0.7, math.nan], replay=[0.6, math.nan], mask=[0.1, 0.2, 0.3])


def create_set_with_reasons(code, messages):
    """Return four samples, of which 1.png and 2.png are unassessed with `code` and the two `messages`."""
    score_set = create_score_set([0.9, math.nan], replay=[math.nan, 0.1])
    reason_codes = [ReasonCode.NONE, code, code, ReasonCode.NONE]
    return dataclasses.replace(score_set, reasons=["", *messages, ""], reason_codes=reason_codes)


def simulate_population(subjects=12, frames=10, seed=0, types=("latex", "gelatin"), sensors=("a", "b")):
    """Give each subject a live clip and a clip of each attack type. Scores are correlated within a clip."""
    rng = np.random.default_rng(seed)
    records = []
    logits = []
    for subject in range(subjects):
        for attack_type in ("", *types):
            clip = f"{subject}/{attack_type or 'live'}"
            fields = {"subject": f"{subject:03}", "clip": clip, "sensor": sensors[subject % len(sensors)]}
            records += [
                Record(f"{clip}/{index}.png", not attack_type, attack_type=attack_type, **fields)
                for index in range(frames)
            ]
            clip_logit = rng.normal(-2 if attack_type else 2, 2)
            logits += list(clip_logit + rng.normal(0, 0.5, frames))
    return create_score_set_from_records(records, 1 / (1 + np.exp(-np.array(logits))))
