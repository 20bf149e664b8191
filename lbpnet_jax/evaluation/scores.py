"""`ScoreSet`: labeled records with their scores."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from jaxtyping import Bool, Float, Int

from lbpnet_jax.data.readers.readability import NOT_PRESENTED_CODES, format_unreadable_files
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import ReasonCode, UserError


@dataclass(frozen=True, eq=False)
class ScoreSet:
    """A score for each record.

    Attributes:
        records: The labeled samples.
        scores: Their scores on any scale, higher for live. NaN marks an unassessed sample.
        reasons: The message for each unassessed sample, and "" for the others. Empty if unknown.
        reason_codes: The code for each unassessed sample, and NONE for the others. Empty if unknown.
        frame_scores: The scores of each video's assessed frames, and () for a still image. Empty if unknown.
    """

    records: Sequence[Record]
    scores: Float[np.ndarray, " images"]
    reasons: Sequence[str] = ()
    reason_codes: Sequence[ReasonCode] = ()
    frame_scores: Sequence[Sequence[float]] = ()

    @cached_property
    def live_mask(self) -> Bool[np.ndarray, " images"]:
        return np.array([record.live for record in self.records], dtype=bool)

    @property
    def assessed_mask(self) -> Bool[np.ndarray, " images"]:
        return ~np.isnan(self.scores)

    @property
    def ranked_scores(self) -> Float[np.ndarray, " images"]:
        """The scores with -inf for each unassessed sample, which every threshold rejects."""
        return np.where(self.assessed_mask, self.scores, -np.inf)

    @cached_property
    def attack_indices(self) -> dict[str, Int[np.ndarray, "_members"]]:
        """The sample indices of each attack type, in sorted order."""
        return self.group_indices("attack_type")

    def select_indices(self, indices: Int[np.ndarray, " selected"]) -> "ScoreSet":
        index_list = indices.tolist()
        records = [self.records[index] for index in index_list]
        reasons = [self.reasons[index] for index in index_list] if self.reasons else ()
        reason_codes = [self.reason_codes[index] for index in index_list] if self.reason_codes else ()
        frame_scores = [self.frame_scores[index] for index in index_list] if self.frame_scores else ()
        return ScoreSet(records, self.scores[indices], reasons, reason_codes, frame_scores)

    def negate_scores(self) -> "ScoreSet":
        frame_scores = [[-score for score in scores] for scores in self.frame_scores]
        return replace(self, scores=-self.scores, frame_scores=frame_scores)

    def select_assessed(self) -> "ScoreSet":
        return self.select_indices(np.flatnonzero(self.assessed_mask))

    def select_group(self, column: str, value: str) -> "ScoreSet":
        """Return the samples that have `value` in `column`. "attack_type" adds all live samples."""
        return self._select_group_samples(column, self.group_indices(column).get(value, np.zeros(0, int)))

    def generate_groups(self, column: str) -> Iterator[tuple[str, "ScoreSet"]]:
        """Yield each value of `column` in sorted order, with its result of `select_group`."""
        for value, indices in self.group_indices(column).items():
            yield value, self._select_group_samples(column, indices)

    def group_indices(self, column: str) -> dict[str, Int[np.ndarray, "_members"]]:
        """Group indices by `Record.get_column_value`, in sorted order. "attack_type" omits live samples."""
        indices_by_value = defaultdict(list)
        for index, record in enumerate(self.records):
            if not (column == "attack_type" and record.live):
                indices_by_value[record.get_column_value(column)].append(index)
        return {value: np.array(indices_by_value[value]) for value in sorted(indices_by_value)}

    def _select_group_samples(self, column: str, indices: Int[np.ndarray, " members"]) -> "ScoreSet":
        if column == "attack_type":
            return self.select_indices(np.union1d(indices, np.flatnonzero(self.live_mask)))
        return self.select_indices(indices)


def require_readable_samples(score_set: ScoreSet, source: str = "The data set") -> ScoreSet:
    """Return `score_set` unchanged if every sample was presented to the detector.

    Args:
        score_set: The scores to check.
        source: The name of their origin, for the error message.

    Raises:
        UserError: If a reason code indicates that a file could not be decoded.
    """
    messages = {
        score_set.records[index].path: score_set.reasons[index]
        for index, code in enumerate(score_set.reason_codes)
        if code in NOT_PRESENTED_CODES
    }
    if messages:
        raise UserError(
            f"{source} is incomplete. {format_unreadable_files(messages)} Replace or remove them."
        )
    return score_set
