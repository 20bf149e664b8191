"""The training loop, and the trainer that runs gradient steps in it."""

import abc
import contextlib
import logging
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import jax
import numpy as np
import optax
from ml_collections import ConfigDict

from lbpnet_jax import distributed
from lbpnet_jax.errors import STOP_SIGNALS, Interrupted, UserError
from lbpnet_jax.inference.jax_backend import JaxBackend
from lbpnet_jax.models.flax_adapter import FlaxAdapter
from lbpnet_jax.models.params import Params
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.training import data_parallel, losses, optimizers, train_step
from lbpnet_jax.training.augmentation import Augmentation
from lbpnet_jax.training.checkpoints import save_checkpoint
from lbpnet_jax.training.custom_loss import CustomLoss
from lbpnet_jax.training.input_pipeline import ExampleStream, iterate_batches
from lbpnet_jax.training.metric_writer import MetricWriter
from lbpnet_jax.training.state import Checkpoint, StepResult, TrainingResult
from lbpnet_jax.training.tensor_parallel import ColumnSharding
from lbpnet_jax.training.train_step import TrainState
from lbpnet_jax.training.validation import ValidationSchedule, Validator, init_validation_state

# `_SAVE_REQUEST` is below every stop signal's number, so that a stop takes precedence in the max all-reduce.
_SAVE_REQUEST = 1
# The start index of each batch that is used to recompute the batch norm statistics.
_BATCH_STATS_EXAMPLES = range(0, 512, 32)

_logger = logging.getLogger(__name__)


class Trainer(abc.ABC):
    """A training method that `run_training_loop` can run, checkpoint and resume."""

    @abc.abstractmethod
    def init_state(self, params: Params, total_steps: int) -> Checkpoint:
        """Return the checkpoint of step 0. An implementation must be traceable by `jax.eval_shape`."""

    def shard_state(self, checkpoint: Checkpoint) -> Checkpoint:
        """Move the state to the devices for `run_steps`, so that the caller can free the host's copy."""
        return checkpoint

    @abc.abstractmethod
    def run_steps(self, start: Checkpoint, examples: ExampleStream, total_steps: int) -> Iterator[StepResult]:
        """Train from `start` to `total_steps`, yielding wherever the loop may save or stop."""

    @abc.abstractmethod
    def finalize_model(self, checkpoint: Checkpoint, examples: ExampleStream) -> TrainingResult:
        """Return the trained network, given the last step's checkpoint."""


def run_training_loop(
    trainer: Trainer,
    start: Checkpoint,
    examples: ExampleStream,
    total_steps: int,
    workdir: Path,
    checkpoint_seconds: float,
    validator: Validator,
) -> Checkpoint:
    """Run a trainer with progress output, validation, periodic checkpoints and graceful stops.

    Args:
        trainer: The training method.
        start: The result of `trainer.shard_state`, at a step before `total_steps`.
        examples: The training examples.
        total_steps: The step at which training ends.
        workdir: The run directory, which receives `checkpoints/` and `tensorboard/`.
        checkpoint_seconds: The interval between checkpoints.
        validator: Updates `start.validation`, if that is not None.

    Returns:
        The last step's checkpoint, in host memory.

    Raises:
        Interrupted: After saving a checkpoint, if any host received SIGINT or SIGTERM.
    """
    writer = distributed.run_on_leader(lambda: MetricWriter(workdir / "tensorboard", start.step, total_steps))

    validation = start.validation

    def save_progress(result: StepResult) -> Checkpoint:
        checkpoint = result.fetch_checkpoint()._replace(validation=validation)
        # Every host calls `run_on_leader`, so that a failed save raises on all hosts.
        distributed.run_on_leader(lambda: save_checkpoint(workdir / "checkpoints", checkpoint))
        if writer:
            writer.write_progress(checkpoint.step, checkpoint.losses)
        return checkpoint

    with writer or contextlib.nullcontext(), _defer_stop_signals() as signal_numbers:
        last_save_time = time.monotonic()
        for result in trainer.run_steps(start, examples, total_steps):
            if writer:
                writer.write_progress(result.step, result.losses)
            if validator.is_validation_pending(validation, result.step):
                validation = validator.update_state(validation, result.fetch_checkpoint())
                if writer:
                    writer.write_validation(validation.read_history()[-1])
            is_save_due = distributed.is_leader() and time.monotonic() - last_save_time >= checkpoint_seconds
            local_request = max(signal_numbers, default=_SAVE_REQUEST if is_save_due else 0)
            request = distributed.all_reduce_max(local_request)
            if request == _SAVE_REQUEST:
                save_progress(result)
                last_save_time = time.monotonic()
            elif request:
                signal_numbers.append(request)
                break
        checkpoint = save_progress(result)
    if signal_numbers:
        _logger.info("Saved step %d of %d. Rerun the command to resume.", checkpoint.step, total_steps)
        raise Interrupted(max(signal_numbers))
    return checkpoint


class GradientTrainer(Trainer):
    """Trains a network by gradient descent, data-parallel across all devices.

    Raises:
        UserError: If the config cannot train this model.
    """

    def __init__(self, config: ConfigDict, model: ModelSpec, shapes: Params) -> None:
        self._config = config
        self._model = model
        self._shapes = shapes
        self._network = model.create_network(train_step.PRECISIONS[config.train.precision].dtype)
        self._validate_config()
        # Disable sharding for a custom optimizer, which may require unsharded layers, for example to compute
        # norms.
        self._sharding = (
            ColumnSharding()
            if config.optimizer.custom
            else ColumnSharding.from_network(self._network, shapes)
        )

    def create_step_function(self, total_steps: int) -> train_step.ParallelTrainSteps:
        """Return the pmapped training step. The learning-rate schedule may depend on `total_steps`."""
        step_function = train_step.create_train_step(
            self._network,
            Augmentation.from_config(self._config.augment, self._model.window),
            self._select_loss(),
            self._create_optimizer(total_steps),
            optimizers.create_freeze_mask(self._config.optimizer.frozen, self._shapes),
            self._sharding,
        )
        return train_step.parallelize_train_step(step_function, self._config.train.precision)

    def init_state(self, params: Params, total_steps: int) -> Checkpoint:
        opt_state = jax.jit(self._create_optimizer(total_steps).init)(params)
        train = self._config.train
        validation = init_validation_state(
            ValidationSchedule(train.eval_every, total_steps), train.keep_best, params
        )
        return Checkpoint(0, TrainState(params, opt_state), np.zeros(total_steps, np.float32), validation)

    def shard_state(self, checkpoint: Checkpoint) -> Checkpoint:
        return checkpoint._replace(state=self._sharding.shard_state(checkpoint.state))

    def run_steps(self, start: Checkpoint, examples: ExampleStream, total_steps: int) -> Iterator[StepResult]:
        state = start.state
        step = start.step
        loss_history = np.array(start.losses)
        # `pending_losses` contains one loss array for each in-flight dispatch.
        pending_losses: deque[jax.Array] = deque()

        def collect_losses(max_pending: int) -> None:
            nonlocal step
            while len(pending_losses) > max_pending:
                new_losses = data_parallel.fetch_first_replica(pending_losses.popleft())
                _require_finite_values(
                    new_losses, f"The loss at step {step + np.isfinite(new_losses).argmin() + 1}"
                )
                loss_history[step : step + len(new_losses)] = new_losses
                step += len(new_losses)

        def fetch_checkpoint() -> Checkpoint:
            collect_losses(max_pending=0)
            host_state = self._sharding.fetch_state(state)
            for leaf in jax.tree.leaves(host_state.params):
                _require_finite_values(leaf, f"A parameter after step {step}")
            return Checkpoint(step, host_state, loss_history)

        # On a single host, one queued dispatch overlaps device computation with Python execution. On multiple
        # hosts, the training loop's collectives must not overlap with a training step's collectives.
        max_pending = 0 if distributed.is_multihost() else 1
        step_function = self.create_step_function(total_steps)
        train = self._config.train
        schedule = ValidationSchedule(train.eval_every, total_steps)
        batches = iterate_batches(
            examples,
            train.batch_size,
            range(start.step, total_steps),
            eval_every=train.eval_every,
            include_groups=train.loss is not None,
        )
        dispatched_step = start.step
        for batch in batches:
            state, new_losses = step_function(state, batch)
            pending_losses.append(new_losses)
            dispatched_step += batch.weight.shape[1]
            # Drain `pending_losses` at a validation step, because validation requires the `state` at exactly
            # `dispatched_step`.
            collect_losses(0 if schedule.includes_step(dispatched_step) else max_pending)
            yield StepResult(step, loss_history[:step], fetch_checkpoint)

    def finalize_model(self, checkpoint: Checkpoint, examples: ExampleStream) -> TrainingResult:
        def load_center_crops(start: int) -> np.ndarray:
            entry_indices = examples.get_entry_indices(start, start + _BATCH_STATS_EXAMPLES.step).ravel()
            return self._model.create_tta_views({"image": examples.load_images(entry_indices)})[0]["image"]

        params = checkpoint.state.params
        if isinstance(self._network, FlaxAdapter):
            params = self._network.recompute_batch_stats(
                params, map(load_center_crops, _BATCH_STATS_EXAMPLES)
            )
        return TrainingResult(JaxBackend(self._model, params))

    def _select_loss(self) -> losses.Loss | CustomLoss:
        train = self._config.train
        if train.loss is not None:
            return CustomLoss(train.loss, train.batch_size)
        return losses.reference_contrastive_loss if self._model.embedding else losses.cross_entropy_loss

    def _create_optimizer(self, total_steps: int) -> optax.GradientTransformationExtraArgs:
        return optimizers.create_optimizer(
            self._config.optimizer, self._shapes, heads=self._network.classifiers, steps=total_steps
        )

    def _validate_config(self) -> None:
        optimizer = self._config.optimizer
        if self._config.augment.distorted_patch:
            raise UserError("augment.distorted_patch must be 0 unless optimizer.name is ridge.")
        max_weight_decay = 0.1 if optimizer.name == "sgd" else 1
        if self._model.is_backbone and optimizer.weight_decay >= max_weight_decay:
            raise UserError(
                f"optimizer.weight_decay={optimizer.weight_decay} is a ridge penalty, and would erase the "
                f"backbone under optimizer.name={optimizer.name}. Set it below {max_weight_decay}."
            )
        if optimizer.head_rate != 1 and not self._network.classifiers.keys() <= self._shapes.keys():
            raise UserError(
                f"optimizer.head_rate={optimizer.head_rate} needs a Network whose classifiers name its head "
                "layers. Set optimizer.head_rate=1."
            )
        # Creating the optimizer raises UserError for an invalid schedule or freeze pattern.
        self._create_optimizer(self._config.train.steps)


def _require_finite_values(values: np.ndarray, description: str) -> None:
    if not np.isfinite(values).all():
        raise UserError(
            f"{description} is not finite: training diverged, and no detector was written. "
            "Lower optimizer.learning_rate or try another seed, in a new workdir."
        )


@contextlib.contextmanager
def _defer_stop_signals() -> Iterator[list[int]]:
    """Collect stop signals in a list instead of raising. Only the main thread can install handlers."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                previous_handler = signal.signal(number, lambda number, _: received.append(number))
                stack.callback(signal.signal, number, previous_handler)
        yield received
