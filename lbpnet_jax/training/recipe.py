"""The recipe interface, through which generic code reaches a modality's training logic."""

import dataclasses
import logging
import math
import pkgutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
from jaxtyping import Float
from ml_collections import ConfigDict

from lbpnet_jax import distributed
from lbpnet_jax.config import is_threshold_rule_inherited, validate_config
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.preprocessing_fit import fit_preprocessing
from lbpnet_jax.data.records import Record, Splits
from lbpnet_jax.errors import UserError, get_choice
from lbpnet_jax.evaluation.metrics import Metrics
from lbpnet_jax.evaluation.reference_results import REFERENCE_RESULTS
from lbpnet_jax.evaluation.robustness import validate_perturbations
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.thresholds import compute_eer_threshold
from lbpnet_jax.inference.verdicts import ClipRule
from lbpnet_jax.models.options import validate_options
from lbpnet_jax.models.params import Params
from lbpnet_jax.models.pretrained.loading import (
    PretrainedParams,
    load_pretrained_params,
    read_backbone_options,
)
from lbpnet_jax.models.spec import ModelSpec
from lbpnet_jax.stored_keys import WeightProvenance
from lbpnet_jax.system import gcs
from lbpnet_jax.training.checkpoints import restore_checkpoint
from lbpnet_jax.training.input_pipeline import ExampleStream
from lbpnet_jax.training.linear_probe import LinearProbeTrainer
from lbpnet_jax.training.sampling import PAIR_SAMPLERS, SAMPLERS
from lbpnet_jax.training.state import Checkpoint, TrainingResult
from lbpnet_jax.training.train_step import PRECISIONS
from lbpnet_jax.training.trainer import GradientTrainer, Trainer
from lbpnet_jax.training.view_store import ViewStore

CHANCE_AUC_MARGIN = 0.1  # An AUC below `0.5 + CHANCE_AUC_MARGIN` is classified as chance level.

_logger = logging.getLogger(__name__)


class ReportAdditions(NamedTuple):
    """What a recipe adds to the report of a finished run.

    Attributes:
        warnings: Sentences for the report.
        baseline: The test metrics of the pretrained detector that the model builds on, if there is one.
        details: Further JSON values for the `training` section of metrics.json, by key.
        notes: Sentences for report.html, below the table of results.
    """

    warnings: Sequence[str] = ()
    baseline: Metrics | None = None
    details: Mapping[str, Any] = {}
    notes: Sequence[str] = ()


class Recipe:
    """The training procedure of one config. A modality subclasses it, and names it in a registry entry.

    Construction reads no data, so that a config error is reported at once.

    Args:
        config: The experiment's config, stored as `self.config`.
        model: The model to train, stored as `self.model`.

    Attributes:
        preprocessing: The config's preprocessing, before anything is fitted to the data.
        shapes: The shapes of the model's parameters.
        trainer: The training method.
        allows_live_only: Whether the training data may lack attacks.
        threshold_rules: The values of `threshold.rule` that `select_threshold` implements.
    """

    allows_live_only: ClassVar[bool] = False
    threshold_rules: ClassVar[tuple[str, ...]] = ("fixed", "equal_error")

    def __init__(self, config: ConfigDict, model: ModelSpec) -> None:
        data = config.data
        self.config = config
        self.model = model
        self.preprocessing = Preprocessing(data.size, data.channels, data.crop, data.margin, data.resize)
        self.shapes = model.compute_param_shapes(data.size, data.channels)
        is_probe = config.optimizer.name == "ridge"
        self.trainer = self.create_probe_trainer() if is_probe else self.create_gradient_trainer()

    # Hook methods that a modality's subclass may override, in call order.

    def create_probe_trainer(self) -> Trainer:
        """Return the trainer for `optimizer.name="ridge"`."""
        return LinearProbeTrainer(self.config, self.model)

    def create_gradient_trainer(self) -> Trainer:
        """Return the trainer for gradient descent.

        Raises:
            UserError: If the model takes views other than "image".
        """
        if self.model.view_names != ("image",):
            raise UserError(
                f'Gradient descent supplies the view "image" alone, and model.network={self.model.network} '
                f"takes {', '.join(self.model.view_names)}. Set optimizer.name=ridge, or override "
                "create_gradient_trainer in its Recipe."
            )
        return GradientTrainer(self.config, self.model, self.shapes)

    def fit_preprocessing(self, records: Sequence[Record]) -> Preprocessing:
        """Return `preprocessing` with the input checks that the training records determine."""
        return fit_preprocessing(self.preprocessing, records)

    def extend_splits(self, splits: Splits, preprocessing: Preprocessing) -> Splits:
        """Return the splits with any generated records."""
        return splits

    def load_pretrained_layers(self, shapes: Params) -> PretrainedParams:
        """Return those layers of `shapes` that start from pretrained weights."""
        return load_pretrained_params(self.model, shapes, self.config.model.weights)

    def fit_scoring_checks(self, preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
        """Return `preprocessing` with the input checks that apply to scoring, but not to training."""
        return preprocessing

    def get_clip_rule(self) -> ClipRule:
        """Return how the detector combines the scores of a clip's frames."""
        return ClipRule()

    def select_threshold(self, result: TrainingResult, dev_scores: ScoreSet) -> float:
        """Return the decision threshold under `config.threshold.rule`.

        Args:
            result: The trainer's result.
            dev_scores: The validation scores or, without that split, the training scores.
        """
        if self.config.threshold.rule == "equal_error":
            return compute_eer_threshold(dev_scores)
        return self.config.threshold.value

    def is_at_chance_level(
        self, result: TrainingResult, losses: Float[np.ndarray, "steps"] | None, dev_metrics: Metrics
    ) -> bool:
        """Return whether the development AUC is below 0.5 + `CHANCE_AUC_MARGIN`."""
        return dev_metrics.auc is not None and dev_metrics.auc < 0.5 + CHANCE_AUC_MARGIN

    def create_report_additions(
        self, result: TrainingResult, preprocessing: Preprocessing, splits: Splits, test_metrics: Metrics
    ) -> ReportAdditions:
        """Return the modality's additions to the report. Every host calls this."""
        return ReportAdditions()

    # Base class methods that are common to all modalities.

    @property
    def image_variants(self) -> tuple[str, ...]:
        """The views that each supply one training image per record."""
        return ("image", "equalized") if self.config.train.equalized_copies else ("image",)

    def create_examples(self, store: ViewStore, records: Sequence[Record]) -> ExampleStream:
        sampler = SAMPLERS[self.config.train.sampling]
        return ExampleStream(store, records, self.image_variants, sampler, self.config.seed)

    def count_steps(self, examples: ExampleStream) -> int:
        """Return `train.steps`, or fewer if `train.max_epochs` ends sooner."""
        train = self.config.train
        if not train.max_epochs:
            return train.steps
        return min(train.steps, math.ceil(train.max_epochs * examples.epoch_length / train.batch_size))

    def restore_or_init_checkpoint(
        self, workdir: Path, total_steps: int
    ) -> tuple[Checkpoint, list[WeightProvenance]]:
        """Restore the run's last checkpoint, or else initialize step 0, on the leader, and broadcast it.

        Returns:
            The checkpoint, and on the leader the descriptions of the weight files that initialized it. A
            restored checkpoint has none.
        """
        target = jax.eval_shape(lambda params: self.trainer.init_state(params, total_steps), self.shapes)

        def load_or_init_checkpoint() -> tuple[Checkpoint, list[WeightProvenance]]:
            restored = restore_checkpoint(workdir / "checkpoints", target)
            if restored:
                _logger.info("Resuming from step %d.", restored.step)
                return restored, []
            pretrained = self.load_pretrained_layers(self.shapes)
            random_layers = tuple(name for name in self.shapes if name not in pretrained.params)
            data = self.config.data
            random_params = self.model.init_params(self.config.seed, data.size, data.channels, random_layers)
            initial = self.trainer.init_state(pretrained.params | random_params, total_steps)
            return jax.device_get(initial), pretrained.files

        loaded = distributed.run_on_leader(load_or_init_checkpoint)
        if loaded is None:
            loaded = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), target), []
        checkpoint, weight_files = loaded
        checkpoint = distributed.broadcast_arrays(checkpoint)
        return checkpoint._replace(step=int(checkpoint.step)), weight_files


def create_recipe(config: ConfigDict) -> Recipe:
    """Validate a config, and return the recipe that its network's registry entry names.

    Raises:
        UserError: If the config is invalid.
    """
    validate_recipe_config(config)
    model = create_model_spec(config.model)
    return _resolve_recipe_class(model)(config, model)


def create_model_spec(section: ConfigDict) -> ModelSpec:
    """Return the model of `config.model`, with the options that its pretrained weights imply."""
    model = ModelSpec(section.network, section.options.to_dict(), section.embedding, section.mirror_average)
    return dataclasses.replace(
        model, options={**read_backbone_options(model, section.weights), **model.options}
    )


def _resolve_recipe_class(model: ModelSpec) -> type[Recipe]:
    recipe_path = model.architecture.recipe
    return pkgutil.resolve_name(recipe_path) if recipe_path else Recipe


def validate_recipe_config(config: ConfigDict) -> None:
    """Check a config against the schema and the registries, without reading data or weights.

    Raises:
        UserError: If the config is invalid.
    """
    validate_config(config)
    validate_options(config.model.network, config.model.options.to_dict())
    gcs.require_local_path(config.model.weights)
    validate_perturbations(config.report.stress_full)
    if config.published and config.published not in REFERENCE_RESULTS:
        raise UserError(
            f"published cannot be {config.published!r}. Leave it empty, or name a paper's config."
        )
    get_choice("train.sampling", config.train.sampling, SAMPLERS)
    get_choice("train.precision", config.train.precision, PRECISIONS)
    rule = config.threshold.rule
    if rule not in Recipe.threshold_rules and not is_threshold_rule_inherited(config):
        model = ModelSpec(config.model.network, config.model.options.to_dict())
        supported_rules = _resolve_recipe_class(model).threshold_rules
        if rule not in supported_rules:
            raise UserError(
                f"threshold.rule has no effect: the recipe of model.network={model.network} does not support "
                f"{rule}. Set it to {' or '.join(supported_rules)}."
            )
    if bool(config.model.embedding) != (config.train.sampling in PAIR_SAMPLERS):
        raise UserError(
            f"model.embedding={config.model.embedding} conflicts with "
            f"train.sampling={config.train.sampling}. A Siamese network needs a model.embedding and a "
            f"train.sampling of {' or '.join(PAIR_SAMPLERS)}."
        )
