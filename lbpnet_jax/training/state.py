"""The values that a trainer exchanges with the training loop and the recipe."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from lbpnet_jax.inference.jax_backend import JaxBackend


class Checkpoint(NamedTuple):
    """Everything that is needed to resume training. Batches follow from the seed and the step.

    Attributes:
        step: The number of completed steps.
        state: The trainer's pytree of arrays.
        losses: One entry for each step of the whole run, or None if the trainer has no loss.
        validation: A `ValidationState`, or None without `train.eval_every`.
    """

    step: Any
    state: Any
    losses: Any = None
    validation: Any = None


class StepResult(NamedTuple):
    """A trainer's progress. Further steps may be running on the devices.

    Attributes:
        step: The number of completed steps.
        losses: The losses of the completed steps, or None if the trainer has no loss.
        fetch_checkpoint: Waits for the running steps, and copies the state to the host.
    """

    step: int
    losses: Float[np.ndarray, "steps"] | None
    fetch_checkpoint: Callable[[], Checkpoint]


@dataclasses.dataclass(frozen=True)
class TrainingResult:
    """The trained network. A recipe's trainers may return a subclass with more fields."""

    backend: JaxBackend
