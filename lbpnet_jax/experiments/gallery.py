"""Heat maps of the most confidently misclassified test samples, for the report's gallery."""

import itertools

import numpy as np

from lbpnet_jax.evaluation.scorer import Scorer
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.reporting.html_report import GalleryImage


def rank_errors(score_set: ScoreSet, threshold: float) -> list[int]:
    """Return the errors' indices, alternating the highest-scored attacks and lowest-scored live samples."""
    ascending = np.argsort(score_set.scores, kind="stable")
    scores = score_set.scores[ascending]
    live_mask = score_set.live_mask[ascending]
    accepted_attacks = ascending[~live_mask & (scores >= threshold)].tolist()
    rejected_live = ascending[live_mask & (scores < threshold)].tolist()
    pairs = itertools.zip_longest(reversed(accepted_attacks), rejected_live)
    return [index for pair in pairs for index in pair if index is not None]


def create_gallery(scorer: Scorer, test_scores: ScoreSet, max_count: int) -> list[GalleryImage]:
    """Draw the heat maps of the first `max_count` errors in the order of `rank_errors`."""
    if not max_count:
        return []
    from lbpnet_jax.inference.heatmaps import draw_heatmap

    detector = scorer.detector
    gallery = []
    for index in rank_errors(test_scores, detector.threshold)[:max_count]:
        record = test_scores.records[index]
        capture = record.load()
        references = scorer.get_references(record)
        (prediction,) = detector.score_captures([capture], references)
        error_type = "Live, rejected" if record.live else "Spoof, accepted"
        png = draw_heatmap(detector, capture, prediction, references, dpi=90)
        gallery.append(GalleryImage(f"{error_type}: {record.path}", png))
    return gallery
