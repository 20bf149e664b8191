"""Training progress: a bar on a terminal, log lines elsewhere, and TensorBoard scalars."""

import contextlib
import logging
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from jaxtyping import Float
from tensorboard.summary import Writer
from tqdm import tqdm

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.formatting import format_rate
from lbpnet_jax.evaluation.validation_history import ValidationPoint
from lbpnet_jax.system import atomic, gcs

LOG_INTERVAL_SECONDS = 10

_logger = logging.getLogger(__name__)


class MetricWriter:
    """A context manager that reports the steps from `first_step` to `total_steps`."""

    def __init__(self, directory: Path, first_step: int, total_steps: int) -> None:
        self._directory = directory
        self._first_step = first_step
        self._total_steps = total_steps
        self._step = first_step
        self._bar = tqdm(desc="Training", initial=first_step, total=total_steps, unit="step", disable=None)
        self._staging = tempfile.TemporaryDirectory(prefix="lbpnet-") if gcs.is_gcs_path(directory) else None
        self._tensorboard = Writer(self._staging.name if self._staging else str(directory.resolve()))
        self._start_time = time.monotonic()
        self._last_log_time = self._start_time

    def write_progress(self, step: int, losses: Float[np.ndarray, "steps"] | None) -> None:
        """Report that `step` steps are complete. `losses` is indexed by step, or None without a loss."""
        if step == self._step:
            return
        loss_text = ""
        if losses is not None:
            for index in range(self._step, step):
                self._tensorboard.add_scalar("loss", losses[index], index + 1)
            loss_text = f"loss {losses[:step][-10:].mean():.4f}"
        self._bar.set_postfix_str(loss_text, refresh=False)
        self._bar.update(step - self._step)
        self._step = step
        if time.monotonic() - self._last_log_time >= LOG_INTERVAL_SECONDS or step == self._total_steps:
            self._log_progress(loss_text)

    def write_validation(self, point: ValidationPoint) -> None:
        """Log `point`, and write each of its metrics as the scalar validation/NAME."""
        for name, value in point.get_defined_metrics().items():
            self._tensorboard.add_scalar(f"validation/{name}", value, point.step)
        with tqdm.external_write_mode(sys.stderr):
            _logger.info(
                "Validation at step %d: EER %s, HTER %s, AUC %s.",
                point.step,
                format_rate(point.eer),
                format_rate(point.hter),
                format_rate(point.auc, "auc"),
            )

    def __enter__(self) -> "MetricWriter":
        return self

    def __exit__(self, *exception_info: object) -> None:
        self._bar.close()
        self._tensorboard.close()
        with self._staging or contextlib.nullcontext():
            self._upload_events()

    def _log_progress(self, loss_text: str) -> None:
        self._last_log_time = time.monotonic()
        self._tensorboard.flush()
        self._upload_events()
        if self._bar.disable:
            seconds_per_step = (self._last_log_time - self._start_time) / (self._step - self._first_step)
            remaining_time = tqdm.format_interval(seconds_per_step * (self._total_steps - self._step))
            parts = (f"step {self._step}/{self._total_steps}", loss_text, f"{remaining_time} left")
            _logger.info("%s", ", ".join(filter(None, parts)))

    def _upload_events(self) -> None:
        """GCS objects cannot be appended to, so each upload replaces the whole event file."""
        if not self._staging:
            return
        try:
            for path in Path(self._staging.name).iterdir():
                atomic.write_atomic(self._directory / path.name, path.read_bytes())
        except UserError as error:
            _logger.warning("Could not upload the TensorBoard events. %s", error)
