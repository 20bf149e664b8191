"""Scoring of labeled records with a detector."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from lbpnet_jax.data.images import Perturbation
from lbpnet_jax.data.records import Record
from lbpnet_jax.data.splits.finger_references import find_same_finger_references
from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.evaluation.scores import ScoreSet, require_readable_samples
from lbpnet_jax.inference.captures import Captures
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.frames import FrameOutput, PreprocessedFrame, RegionCrops
from lbpnet_jax.inference.verdicts import Prediction, References, Rejection

ShardFunction = Callable[[Sequence[Record]], Iterable[Any]]
ShardMapper = Callable[[ShardFunction, Sequence[Record]], list[Any]]


def _map_single_shard(function: ShardFunction, records: Sequence[Record]) -> list[Any]:
    return list(function(records))


class Scorer:
    """Scores records. A same-finger detector uses the first other live image of a finger as the reference.

    Attributes:
        detector: The detector.
        records: All records, including those that only serve as references.
        probes: The records that can be scored. A same-finger detector omits those without a reference.
    """

    def __init__(
        self,
        detector: Detector,
        records: Sequence[Record],
        reference: Captures | None = None,
        *,
        map_shards: ShardMapper = _map_single_shard,
        get_cached_crops: Callable[[Record], list[RegionCrops]] | None = None,
    ) -> None:
        """Enroll the references, if the detector is Siamese.

        Args:
            detector: The detector.
            records: The records to evaluate.
            reference: Live images that a Siamese detector compares every probe with.
            map_shards: Applies a function to each host's shard of the records, and gathers the results.
            get_cached_crops: Returns a record's preprocessed regions, to skip decoding if it is unperturbed.

        Raises:
            UserError: If the detector needs references and none is usable.
        """
        self.detector = detector
        self.records = records
        self.probes = records
        self._map_shards = map_shards
        self._get_cached_crops = get_cached_crops
        self._shared_references = None
        self._references_by_path: dict[str, References] | None = None
        if detector.needs_reference and reference is None:
            candidates = zip(records, find_same_finger_references(records), strict=True)
            reference_by_probe = {probe: records[indices[0]] for probe, indices in candidates if indices}
            self.probes = list(reference_by_probe)
            self._references_by_path = self._enroll_finger_references(reference_by_probe)
        else:
            self._shared_references = detector.enroll_references(reference)

    def __call__(self, records: Sequence[Record], perturbation: Perturbation | None = None) -> ScoreSet:
        """Score `records`, a subset of `probes`, after applying `perturbation` to each image.

        Raises:
            UserError: If a file cannot be decoded.
        """

        def score_shard(shard: Sequence[Record]) -> Iterator[tuple[float | None, str, str, list[float]]]:
            for record, frames in zip(shard, self._compute_frame_outputs(shard, perturbation), strict=True):
                prediction, *frame_predictions = self._predict_record(record, frames)
                frame_scores = [frame.score for frame in frame_predictions if frame.score is not None]
                yield prediction.score, prediction.reason, prediction.reason_code, frame_scores

        results = self._map_shards(score_shard, records)
        scores = np.array([score for score, _, _, _ in results], float)
        reasons = [reason for _, reason, _, _ in results]
        reason_codes = [ReasonCode(code) for _, _, code, _ in results]
        frame_scores = [video_scores for _, _, _, video_scores in results]
        return require_readable_samples(ScoreSet(records, scores, reasons, reason_codes, frame_scores))

    def get_references(self, record: Record) -> References | None:
        """Return the embeddings that `record` is compared with, or None if it has none."""
        if self._references_by_path is None:
            return self._shared_references
        return self._references_by_path.get(record.path)

    def describe_omitted_records(self) -> list[str]:
        """Return a warning that counts the records missing from `probes`, or an empty list."""
        omitted_count = len(self.records) - len(self.probes)
        if not omitted_count:
            return []
        return [
            f"{omitted_count} of {len(self.records)} images are not scored: "
            "their finger has no other live capture."
        ]

    def _predict_record(self, record: Record, frames: Sequence[FrameOutput]) -> list[Prediction]:
        """Return the record's prediction, followed by those of its frames if it is a video."""
        references = self.get_references(record)
        if self._references_by_path is not None and references is None:
            rejection = Rejection(ReasonCode.NO_REFERENCE, "no live reference of this finger")
            return [rejection.to_prediction(record.path)]
        return self.detector.score_capture(record.path, frames, references).to_rows()

    def _compute_frame_outputs(
        self, records: Sequence[Record], perturbation: Perturbation | None
    ) -> Iterator[list[FrameOutput]]:
        def preprocess_record(record: Record) -> list[PreprocessedFrame]:
            if self._get_cached_crops and not perturbation:
                return [PreprocessedFrame(self._get_cached_crops(record))]
            return self.detector.preprocess_capture(record.load(), perturbation)

        outputs = self.detector.compute_frame_outputs(records, preprocess_record)
        yield from tqdm(outputs, "Scoring", len(records), leave=False, unit="image", delay=1, disable=None)

    def _enroll_finger_references(self, reference_by_probe: Mapping[Record, Record]) -> dict[str, References]:
        """Return each probe's reference embedding by path, omitting probes whose reference was rejected."""
        if not reference_by_probe:
            raise UserError(
                "No image has another live image of its finger. "
                "Add a finger column to a manifest, or pass --reference."
            )
        references = list(dict.fromkeys(reference_by_probe.values()))
        embeddings = {}
        for reference, frames in zip(references, self._compute_frame_outputs(references, None), strict=True):
            if frames[0].outputs is not None:
                embeddings[reference] = frames[0].outputs.values[:1]
        return {
            probe.path: embeddings[reference]
            for probe, reference in reference_by_probe.items()
            if reference in embeddings
        }
