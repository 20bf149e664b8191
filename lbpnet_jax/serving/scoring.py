"""The blocking steps of a request, which run in worker threads."""

import dataclasses
import threading
from typing import NamedTuple

from lbpnet_jax.data.codecs.decode_limits import DecodeLimits, decoding_scope
from lbpnet_jax.data.images import check_header_limits, get_relative_frame_time
from lbpnet_jax.errors import ReasonCode, Unassessable, UserError
from lbpnet_jax.inference.captures import MAX_DATA_URI_HEADER_LENGTH, decode_if_data_uri
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.verdicts import Prediction
from lbpnet_jax.serving.http_errors import CaptureError
from lbpnet_jax.serving.preview import Preview, create_preview
from lbpnet_jax.serving.uploads import Upload

_MAX_SMALL_IMAGE_PIXELS = 4_000_000
_SMALL_IMAGE_HEADER_TIMEOUT_SECONDS = 0.25


class ScoringResult(NamedTuple):
    """The content of a successful response.

    Attributes:
        prediction: The prediction for the whole capture.
        deciding_frame_time: The lowest-scoring frame's time as a fraction of the clip's duration. It is
            None for a still image or an unassessed capture.
        preview: A picture of that frame, if it was requested and the capture can be decoded.
    """

    prediction: Prediction
    deciding_frame_time: float | None
    preview: Preview | None


@dataclasses.dataclass(frozen=True)
class RequestScorer:
    """The steps for one request. Once `cancel_event` is set, they raise DecodingCancelledError.

    Attributes:
        detector: The detector that scores the capture.
        limits: The limits on decoding the capture and the reference.
        cancel_event: Set when the request times out or its client disconnects.
        include_preview: Whether the result has a `preview`.
    """

    detector: Detector
    limits: DecodeLimits
    cancel_event: threading.Event
    include_preview: bool

    def score_small_image(self, upload: Upload) -> ScoringResult | None:
        """Return the result of `score_upload`, or None unless each file is a small still image."""
        upload = _decode_data_uris(upload)
        small_limits = dataclasses.replace(
            self.limits,
            max_frames=1,
            max_frame_pixels=min(self.limits.max_frame_pixels, _MAX_SMALL_IMAGE_PIXELS),
            timeout_seconds=_SMALL_IMAGE_HEADER_TIMEOUT_SECONDS,
        )
        if self._find_header_errors(upload, small_limits):
            return None
        return self.score_upload(upload)

    def inspect_headers(self, upload: Upload) -> bool:
        """Return whether the upload has a clip.

        Raises:
            CaptureError: A header exceeds a limit, or a data URI is malformed.
        """
        upload = _decode_data_uris(upload)
        for error in self._find_header_errors(upload, self.limits):
            if error.code is ReasonCode.TOO_LARGE:
                raise CaptureError(error.code, str(error))
        still_limits = dataclasses.replace(self.limits, max_frames=1)
        errors = self._find_header_errors(upload, still_limits)
        return any(error.code is ReasonCode.TOO_LARGE for error in errors)

    def score_upload(self, upload: Upload) -> ScoringResult:
        """Return the capture's prediction, which is unassessed if the capture is unreadable.

        Raises:
            CaptureError: The decoded data exceeds a limit, or the reference or a data URI is unusable.
        """
        upload = _decode_data_uris(upload)
        try:
            with decoding_scope(self.limits, self.cancel_event):
                return self._compute_scoring_result(upload)
        except Unassessable as error:
            raise CaptureError(error.code, str(error)) from None
        except UserError as error:
            cause = error.__cause__
            reason_code = cause.code if isinstance(cause, Unassessable) else ReasonCode.NONE
            raise CaptureError(reason_code, str(error)) from None

    def _compute_scoring_result(self, upload: Upload) -> ScoringResult:
        references = self.detector.enroll_references(upload.reference)
        (result,) = self.detector.score_captures([upload.capture], references)
        for prediction in result.to_rows():
            if prediction.reason_code is ReasonCode.TOO_LARGE:
                raise CaptureError(prediction.reason_code, prediction.reason)
        frame_index = None if result.overall.score is None else result.deciding_frame_index
        frame_time = None if frame_index is None else get_relative_frame_time(upload.capture, frame_index)
        preview = create_preview(upload.capture, frame_index) if self.include_preview else None
        return ScoringResult(result.overall, frame_time, preview)

    def _find_header_errors(self, upload: Upload, limits: DecodeLimits) -> list[Unassessable]:
        errors = []
        for content in filter(None, upload):
            try:
                check_header_limits(content, limits, self.cancel_event)
            except Unassessable as error:
                errors.append(error.strip_traceback())
        return errors


def _decode_data_uris(upload: Upload) -> Upload:
    reference = None if upload.reference is None else _decode_data_uri(upload.reference)
    return Upload(_decode_data_uri(upload.capture), reference)


def _decode_data_uri(body: bytes) -> bytes:
    """Return the payload of a data URI. Any other body is returned unchanged."""
    content = decode_if_data_uri(body)
    prefix = content[:MAX_DATA_URI_HEADER_LENGTH].decode("latin-1")
    if prefix.lstrip().lower().startswith("data:"):
        raise CaptureError(
            ReasonCode.UNREADABLE, "The data URI is not valid base64, or contains another data URI."
        )
    return content
