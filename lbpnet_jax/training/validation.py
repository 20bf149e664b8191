"""Validation during training: its schedule, and the history and best weights that checkpoints store."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import UInt32

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.validation_history import ValidationPoint, select_best_point
from lbpnet_jax.models.params import Params
from lbpnet_jax.training.state import Checkpoint

# The fields of `ValidationPoint` in a checkpoint's history, in stored order. The order must not change.
_STORED_COLUMNS = ("step", "eer", "auc", "accuracy", "hter", "acer", "apcer", "bpcer", "log_loss")


class ValidationSchedule(NamedTuple):
    """Validates after every `interval` steps and after the last step, or never if `interval` is 0."""

    interval: int
    total_steps: int

    @property
    def point_count(self) -> int:
        return math.ceil(self.total_steps / self.interval) if self.interval else 0

    def includes_step(self, step: int) -> bool:
        return bool(self.interval and step) and (step % self.interval == 0 or step == self.total_steps)


class ValidationState(NamedTuple):
    """The validation results so far, as arrays whose shapes are constant throughout a run.

    Attributes:
        history_bits: A row of float64 `_STORED_COLUMNS` for each validation of the run, all 0 until it is
            measured. It is viewed as uint32, because JAX's broadcast between hosts would round float64.
        best_params: The parameters at the best step so far, or None without `train.keep_best`.
    """

    history_bits: UInt32[Any, "points words"]
    best_params: Params | None

    def read_history(self) -> list[ValidationPoint]:
        """Return the points that have been measured, in step order."""
        points = []
        for step, *values in np.array(self.history_bits).view(np.float64).tolist():
            if step:
                metrics = [None if math.isnan(value) else value for value in values]
                points.append(
                    ValidationPoint(int(step), **dict(zip(_STORED_COLUMNS[1:], metrics, strict=True)))
                )
        return points


def init_validation_state(
    schedule: ValidationSchedule, keep_best: str, params: Params
) -> ValidationState | None:
    """Return the state of step 0, or None if `schedule` never validates."""
    if not schedule.interval:
        return None
    history = np.zeros((schedule.point_count, len(_STORED_COLUMNS)), np.float64)
    best_params = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), params) if keep_best else None
    return ValidationState(history.view(np.uint32), best_params)


class Validator(NamedTuple):
    """Measures checkpoints on the validation split, and selects the best one.

    Attributes:
        schedule: The steps to validate.
        keep_best: The metric that selects the weights, or "" to keep the last step's.
        evaluate_checkpoint: Returns a checkpoint's validation metrics. Every host calls it.
    """

    schedule: ValidationSchedule
    keep_best: str
    evaluate_checkpoint: Callable[[Checkpoint], ValidationPoint]

    def is_validation_pending(self, state: ValidationState | None, step: int) -> bool:
        """Return whether the schedule includes `step`, and `state` lacks its point."""
        if state is None or not self.schedule.includes_step(step):
            return False
        return all(point.step != step for point in state.read_history())

    def update_state(self, state: ValidationState, checkpoint: Checkpoint) -> ValidationState:
        """Evaluate `checkpoint`, and return `state` with its point and, if it is the best, its parameters."""
        history = state.read_history()
        point = self.evaluate_checkpoint(checkpoint)
        rows = np.array(state.history_bits).view(np.float64)
        rows[len(history)] = np.array([getattr(point, name) for name in _STORED_COLUMNS], np.float64)
        is_best = select_best_point([*history, point], self.keep_best) is point
        return ValidationState(
            rows.view(np.uint32), checkpoint.state.params if is_best else state.best_params
        )

    def select_checkpoint(self, checkpoint: Checkpoint) -> Checkpoint:
        """Return the last `checkpoint` with the step and the parameters that `keep_best` selects.

        Raises:
            UserError: If the metric was undefined at every validation.
        """
        if not self.keep_best or checkpoint.validation is None:
            return checkpoint
        best_point = select_best_point(checkpoint.validation.read_history(), self.keep_best)
        if best_point is None:
            raise UserError(
                f"train.keep_best={self.keep_best} was undefined at every validation, because a class of the "
                "validation split had no score. Check that split's images, and train in a new workdir."
            )
        best_state = checkpoint.state._replace(params=checkpoint.validation.best_params)
        return checkpoint._replace(step=best_point.step, state=best_state)
