"""The inference pipeline that every command uses.

capture -> frames -> regions -> views -> network outputs -> score -> verdict
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import UInt64

from lbpnet_jax.data.audit.image_statistics import ImageStatistics
from lbpnet_jax.data.images import Perturbation
from lbpnet_jax.data.near_duplicates import PerceptualHashes
from lbpnet_jax.data.preprocessing import Preprocessing, get_region_detector
from lbpnet_jax.data.regions import Box
from lbpnet_jax.data.views import get_view_shapes
from lbpnet_jax.errors import Unassessable, UserError
from lbpnet_jax.inference import verdicts
from lbpnet_jax.inference.backend import InferenceBackend, infer_frame_outputs
from lbpnet_jax.inference.captures import (
    Capture,
    Captures,
    UserBox,
    convert_channel_order,
    expand_captures,
    get_capture_name,
    is_bgr_order,
    zip_captures_with_boxes,
)
from lbpnet_jax.inference.frames import FrameOutput, PreprocessedFrame, preprocess_capture
from lbpnet_jax.inference.ood import OodDetector
from lbpnet_jax.inference.session import DEFAULT_TIMEOUT_SECONDS, DEFAULT_WINDOW_SIZE, Session
from lbpnet_jax.inference.verdicts import CapturePrediction, ClipRule, Prediction, References, Rejection
from lbpnet_jax.stored_keys import WeightProvenance
from lbpnet_jax.system.streams import map_images, tee_iterator


@dataclasses.dataclass(frozen=True, eq=False)
class Detector:
    """A presentation attack detector: preprocessing, a network and a threshold. `lbpnet_jax.load` opens one.

    It is immutable: `dataclasses.replace(detector, threshold=0.7)` returns one with another threshold.

    Attributes:
        backend: The runtime that runs the network.
        preprocessing: The region detection, quality checks and cropping.
        threshold: A capture is live if its score is at least this value.
        references: A Siamese detector's stored embeddings of live images, or None.
        ood_detector: The out-of-distribution check on the network's features, or None.
        trained_on: The name of the training data.
        weight_files: A description of each pretrained weight file that the detector was initialized from.
        image_statistics: Statistics of the training images, to warn of a domain shift.
        exact_hashes: Truncated content hashes of the training images, to detect train-test leakage.
        perceptual_hashes: Their perceptual hashes, which also match resized and recompressed copies.
        clip_rule: How the scores of a clip's or a session's frames combine.
    """

    backend: InferenceBackend
    preprocessing: Preprocessing
    threshold: float = 0.5
    references: References | None = dataclasses.field(default=None, repr=False)
    ood_detector: OodDetector | None = dataclasses.field(default=None, repr=False)
    trained_on: str = ""
    weight_files: Sequence[WeightProvenance] = ()
    image_statistics: ImageStatistics = dataclasses.field(default_factory=dict, repr=False)
    exact_hashes: UInt64[np.ndarray, "images"] | None = dataclasses.field(default=None, repr=False)
    perceptual_hashes: PerceptualHashes | None = dataclasses.field(default=None, repr=False)
    clip_rule: ClipRule = dataclasses.field(default_factory=ClipRule)

    @property
    def needs_reference(self) -> bool:
        """Whether the detector is Siamese with no stored references, so that `predict` needs `reference`."""
        return self.backend.is_siamese and self.references is None

    @property
    def view_shapes(self) -> dict[str, tuple[int, int, int]]:
        """The shape of each of the network's input views, by view name."""
        return get_view_shapes(self.backend.view_names, self.preprocessing.size, self.preprocessing.channels)

    def predict(
        self,
        images: Captures,
        reference: Captures | None = None,
        *,
        boxes: Iterable[UserBox | None] | None = None,
        channel_order: str = "rgb",
        each_frame: bool = False,
    ) -> list[Prediction]:
        """Score images and clips.

        Args:
            images: A path, encoded bytes, a data URI, an open file, a PIL image, a gray or color uint8 array,
                a batch of such arrays, or any iterable of these. A directory or zip archive stands for the
                captures in it.
            reference: Live images for a Siamese detector to compare with, in place of its stored references.
            boxes: For a face detector, the (x, y, width, height) of the one face to score in each image, in
                pixels of the upright frame. A clip has one box for all its frames. None, for an image or for
                all, scores every detected face.
            channel_order: The channel order of arrays: "rgb", or "bgr" for OpenCV's.
            each_frame: Whether a clip's prediction is followed by one for each of its sampled frames.

        Returns:
            One prediction for each image or clip, in input order. A capture that is unreadable or fails a
            quality check raises nothing: its verdict is "unassessed".

        Raises:
            UserError: An item of `images` has an unsupported type; `boxes` or `channel_order` is invalid; or
                `reference` is unusable, is missing for a detector that needs it, or is given to one that is
                not Siamese.
        """
        return list(
            self.stream(images, reference, boxes=boxes, channel_order=channel_order, each_frame=each_frame)
        )

    def stream(
        self,
        images: Captures,
        reference: Captures | None = None,
        *,
        boxes: Iterable[UserBox | None] | None = None,
        channel_order: str = "rgb",
        each_frame: bool = False,
    ) -> Iterator[Prediction]:
        """Score images and clips lazily, with memory use that is independent of their number.

        Args:
            images: As in `predict`. The iterable may be infinite.
            reference: As in `predict`.
            boxes: As in `predict`.
            channel_order: As in `predict`.
            each_frame: As in `predict`.

        Returns:
            An iterator over the predictions that `predict` would return.

        Raises:
            UserError: As in `predict`.
        """
        captures = convert_channel_order(expand_captures(images), channel_order)
        results = self.score_captures(captures, self.enroll_references(reference, channel_order), boxes)
        return (row for result in results for row in result.to_rows(each_frame))

    def create_session(
        self,
        reference: Captures | None = None,
        *,
        channel_order: str = "rgb",
        window_size: int = DEFAULT_WINDOW_SIZE,
        timeout_seconds: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> Session:
        """Return a session for one live camera, which aggregates a sliding window of frame scores.

        Args:
            reference: As in `predict`.
            channel_order: As in `predict`.
            window_size: The number of recent frames that a verdict rests on.
            timeout_seconds: A longer interval between two updates discards the earlier frames.

        Raises:
            UserError: An argument is invalid.
        """
        is_bgr_order(channel_order)  # Validate `channel_order` before the first frame is processed.
        references = self.enroll_references(reference, channel_order)

        def predict_frame(frame: Captures, box: UserBox | None) -> Prediction:
            captures = convert_channel_order(expand_captures(frame), channel_order)
            results = list(self.score_captures(captures, references, None if box is None else [box]))
            if len(results) != 1 or None not in results[0].frames:
                raise UserError(
                    "A session takes one still image at a time. Give clips and batches to predict."
                )
            return results[0].overall

        return Session(predict_frame, self.threshold, self.clip_rule, window_size, timeout_seconds)

    def score_captures(
        self,
        captures: Iterable[Capture],
        references: References | None,
        boxes: Iterable[UserBox | None] | None = None,
    ) -> Iterator[CapturePrediction]:
        """Run the whole pipeline on each capture lazily, with `references` from `enroll_references`."""

        def preprocess_pair(pair: tuple[Capture, Box | None]) -> list[PreprocessedFrame]:
            capture, box = pair
            return self.preprocess_capture(capture, box=box)

        captures_to_name, captures_to_score = tee_iterator(captures)
        if boxes is None:
            outputs = self.compute_frame_outputs(captures_to_score)
        elif get_region_detector(self.preprocessing).supports_boxes:
            outputs = self.compute_frame_outputs(
                zip_captures_with_boxes(captures_to_score, boxes), preprocess_pair
            )
        else:
            raise UserError(
                f"A detector with data.crop={self.preprocessing.crop} takes no boxes. "
                "Crop the images as its training images were cropped."
            )
        paths = map(get_capture_name, captures_to_name)
        return map(functools.partial(self.score_capture, references=references), paths, outputs, strict=True)

    def preprocess_capture(
        self, capture: Capture, perturbation: Perturbation | None = None, box: Box | None = None
    ) -> list[PreprocessedFrame]:
        """Return the network's inputs for each sampled frame, after the optional `perturbation`.

        Raises:
            Unassessable: The capture is rejected as a whole.
        """
        return preprocess_capture(capture, self.preprocessing, self.backend.view_names, perturbation, box)

    def compute_frame_outputs(
        self, items: Iterable[Any], preprocess: Callable[[Any], list[PreprocessedFrame]] | None = None
    ) -> Iterator[list[FrameOutput]]:
        """Preprocess items in worker threads, and run the network on their frames in shared batches.

        Args:
            items: Captures, or whatever `preprocess` takes.
            preprocess: A replacement for `preprocess_capture`. It may raise Unassessable.

        Returns:
            An iterator over each item's frame outputs. An item rejected as a whole has one rejected frame.
        """

        def preprocess_item(item: Any) -> list[PreprocessedFrame]:
            try:
                return (preprocess or self.preprocess_capture)(item)
            except Unassessable as error:
                return [PreprocessedFrame([], rejection=Rejection.from_error(error))]

        input_frames, output_frames = tee_iterator(map_images(preprocess_item, items))
        outputs = infer_frame_outputs(self.backend, itertools.chain.from_iterable(input_frames))
        return ([next(outputs) for _ in frames] for frames in output_frames)

    def score_capture(
        self, path: str, frames: Sequence[FrameOutput], references: References | None
    ) -> CapturePrediction:
        """Convert the frame outputs of one capture to predictions.

        Args:
            path: The value of `Prediction.path`.
            frames: One item of `compute_frame_outputs`.
            references: The result of `enroll_references`.
        """
        predictions = {frame.frame_index: self._score_frame(path, frame, references) for frame in frames}
        if None in predictions:
            return CapturePrediction(predictions[None], predictions)
        overall = verdicts.aggregate_frame_predictions(
            list(predictions.values()), self.threshold, self.clip_rule
        )
        return CapturePrediction(overall, predictions)

    def enroll_references(self, reference: Captures | None, channel_order: str = "rgb") -> References | None:
        """Return the embeddings to compare probes with: those of `reference`, or else the stored ones.

        A clip contributes the embedding of its middle sampled frame.

        Raises:
            UserError: `reference` is unusable, is missing for a detector that needs it, or is given to one
                that is not Siamese.
        """
        if reference is None:
            if self.needs_reference:
                raise UserError("This detector needs a live image of the same finger as its reference.")
            return self.references
        if not self.backend.is_siamese:
            raise UserError(
                f"Only a Siamese detector takes a reference. This is a {self.backend.title}. "
                "In Python, pass boxes by keyword."
            )
        embeddings = []
        captures = convert_channel_order(expand_captures(reference), channel_order)
        for frames in self.compute_frame_outputs(captures):
            frame = frames[len(frames) // 2]
            if frame.rejection:
                cause = Unassessable(*frame.rejection)
                raise UserError(f"The reference cannot be used: {cause}.") from cause
            assert frame.outputs is not None
            embeddings.append(frame.outputs.values[0])
        if not embeddings:
            raise UserError("The reference cannot be used: no image given.")
        return np.array(embeddings)

    def _score_frame(self, path: str, frame: FrameOutput, references: References | None) -> Prediction:
        if frame.rejection:
            return frame.rejection.to_prediction(path)
        assert frame.outputs is not None
        face_count = frame.regions[0].faces
        try:
            region_index, score = verdicts.score_regions(frame.outputs, references, self.ood_detector)
        except Unassessable as error:
            return Rejection(error.code, str(error), face_count).to_prediction(path)
        verdict = verdicts.get_verdict(score, self.threshold)
        bounds = frame.regions[region_index].compute_frame_bounds()
        return Prediction(path, score, verdict, "", *bounds, faces=face_count, frames=1)
