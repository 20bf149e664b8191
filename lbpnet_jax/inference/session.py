"""Verdicts for a live camera, from a sliding window of its frames."""

import itertools
import time
from collections import deque
from collections.abc import Callable

from lbpnet_jax.errors import ReasonCode, UserError
from lbpnet_jax.inference.captures import Captures, UserBox
from lbpnet_jax.inference.verdicts import ClipRule, Prediction, Rejection, aggregate_frame_predictions

DEFAULT_WINDOW_SIZE = 16
DEFAULT_TIMEOUT_SECONDS = 5.0


class Session:
    """The recent frames of one camera. `Detector.create_session` creates one. It is not thread-safe.

    Attributes:
        min_frame_count: The number of assessed frames that a `live` verdict needs: half of the window, and
            at least 2.
    """

    def __init__(
        self,
        predict_frame: Callable[[Captures, UserBox | None], Prediction],
        threshold: float,
        clip_rule: ClipRule,
        window_size: int,
        timeout_seconds: float,
    ) -> None:
        if window_size < 2:
            raise UserError(f"window_size must be at least 2, not {window_size}.")
        if not timeout_seconds > 0:
            raise UserError(f"timeout_seconds must be positive, not {timeout_seconds}.")
        self.min_frame_count = max(window_size // 2, 2)
        self._predict_frame = predict_frame
        self._threshold = threshold
        self._clip_rule = clip_rule
        self._timeout_seconds = timeout_seconds
        self._window: deque[Prediction] = deque(maxlen=window_size)
        self._last_update_time = time.monotonic()

    def update(self, frame: Captures, box: UserBox | None = None) -> Prediction:
        """Score a frame, and return the prediction for the window that ends with it.

        Args:
            frame: One still image, in any form that `Detector.predict` takes.
            box: The (x, y, width, height) of the face to score, as in `Detector.predict`.

        Returns:
            The window's score and verdict under the detector's clip rule, with the path and box of `frame`.
            It is unassessed if `frame` is, and is not live before `min_frame_count` frames are assessed.

        Raises:
            UserError: `frame` is not one still image, or `box` is invalid.
        """
        if time.monotonic() - self._last_update_time > self._timeout_seconds:
            self.reset()
        latest = self._predict_frame(frame, box)
        self._last_update_time = time.monotonic()
        self._window.append(latest)
        return latest if latest.score is None else self._aggregate_window(latest)

    def reset(self) -> None:
        """Discard the recent frames. Call this method when the subject changes."""
        self._window.clear()

    def _aggregate_window(self, latest: Prediction) -> Prediction:
        # Drop the leading frames whose `score` is None, because they precede the subject's first scored
        # frame.
        frames = list(itertools.dropwhile(lambda frame: frame.score is None, self._window))
        overall = aggregate_frame_predictions(frames, self._threshold, self._clip_rule)
        if overall.verdict == "live" and overall.frames < self.min_frame_count:
            reason = f"too few frames judged: {overall.frames} of {self.min_frame_count}. Stay in view."
            rejection = Rejection(ReasonCode.TOO_FEW_FRAMES, reason)
            overall = rejection.to_prediction(latest.path)._replace(frames=overall.frames)
        return latest._replace(
            score=overall.score,
            verdict=overall.verdict,
            reason=overall.reason,
            reason_code=overall.reason_code,
            frames=overall.frames,
        )
