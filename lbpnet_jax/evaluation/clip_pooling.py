"""Pooling of frame scores into one score for each clip."""

import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from lbpnet_jax.errors import get_choice
from lbpnet_jax.evaluation.scores import ScoreSet

POOLING_RULES: Mapping[str, Callable[[Sequence[float]], float]] = {
    "mean": statistics.mean,
    "median": statistics.median,
    "min": min,
    "max": max,
}


def pool_clip_scores(score_set: ScoreSet, rule: str = "mean") -> ScoreSet | None:
    """Pool the scores of each clip's assessed frames. A clip without one is unassessed.

    Args:
        score_set: The scores of still frames, or of videos. A video contributes its `frame_scores`.
        rule: A key of `POOLING_RULES`.

    Returns:
        One sample for each clip, with the record of its first frame. None unless every record has a `clip`.

    Raises:
        UserError: If `rule` is unknown.
    """
    pool_scores = get_choice("The clip pooling rule", rule, POOLING_RULES)
    if not score_set.records or not all(record.clip for record in score_set.records):
        return None
    indices_by_clip = defaultdict(list)
    for index, record in enumerate(score_set.records):
        # Use a composite `key`, because clip IDs in third-party score files may not be unique across sources,
        # subjects, labels and attack types.
        key = (record.source, record.subject, record.live, record.attack_type, record.clip)
        indices_by_clip[key].append(index)

    records = []
    scores = []
    for indices in indices_by_clip.values():
        frame_scores = [score for index in indices for score in _get_frame_scores(score_set, index)]
        records.append(score_set.records[indices[0]])
        scores.append(pool_scores(frame_scores) if frame_scores else math.nan)
    return ScoreSet(records, np.array(scores, float))


def _get_frame_scores(score_set: ScoreSet, index: int) -> Sequence[float]:
    score = float(score_set.scores[index])
    if math.isnan(score):
        return ()
    if score_set.frame_scores and score_set.frame_scores[index]:
        return score_set.frame_scores[index]
    return (score,)
