"""Score fusion: trainers that add a trained logit to a pretrained detector's.

    logit = pretrained_logit + head_weight * trained_logit

With a `head_weight` of 0, the result is the pretrained detector.
"""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import ClassVar

import jax
import numpy as np
from jaxtyping import Float

from lbpnet_jax import distributed
from lbpnet_jax.data.records import Record, subsample_records
from lbpnet_jax.data.views import stack_views
from lbpnet_jax.face.fusion_model import PRETRAINED_LOGIT_INDEX, get_pretrained_network
from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.inference.jax_backend import JaxBackend
from lbpnet_jax.inference.verdicts import sigmoid
from lbpnet_jax.models.linear_head import HEAD, create_linear_head
from lbpnet_jax.models.params import Params
from lbpnet_jax.training.cross_validation import compute_balanced_weights, predict_out_of_fold_scores
from lbpnet_jax.training.input_pipeline import ExampleStream
from lbpnet_jax.training.linear_probe import LOGIT_SCALE, LinearProbeTrainer
from lbpnet_jax.training.optimizers import create_freeze_mask
from lbpnet_jax.training.ridge_regression import drop_feature, solve_ridge
from lbpnet_jax.training.state import Checkpoint, TrainingResult
from lbpnet_jax.training.trainer import GradientTrainer

# The candidate fusion weights. A weight above 1 lowers the error on the training cameras, but raises the
# false rejection rate on unseen cameras.
HEAD_WEIGHTS = (0.0, 0.5, 1.0)
MAX_CROSS_VALIDATION_IMAGES = 4000  # The maximum cross-validation sample size, excluding simulated images.
LIVE_QUANTILE = 0.1
LIVE_THRESHOLD_FRACTION = 0.6

Logits = Float[np.ndarray, "records"]


@dataclasses.dataclass(frozen=True)
class FusionResult(TrainingResult):
    """A fused model.

    Attributes:
        baseline: The pretrained detector's backend, or None if its logit is unused.
        head_weight: The weight of the trained logit.
        live_threshold: A threshold from out-of-fold live scores, if every attack was simulated.
    """

    baseline: InferenceBackend | None = None
    head_weight: float | None = None
    live_threshold: float | None = None


class FusionProbeTrainer(LinearProbeTrainer):
    """Fits a linear probe on DINOv2's features, and selects its weight by cross-validation.

    Attributes:
        simulated_penalty_factor: The ridge penalty's multiplier if every attack is simulated, which limits
            overfitting to the simulator.
    """

    simulated_penalty_factor: ClassVar[int] = 5

    def finalize_model(self, checkpoint: Checkpoint, examples: ExampleStream) -> FusionResult:
        """Solve the probe, select its fusion weight and any live-only threshold, and build the fused head."""
        params, moments = checkpoint.state
        records = list(dict.fromkeys(examples.entries))
        has_real_attacks = any(not record.live and not record.original_path for record in records)
        penalty = self._penalty * (1 if has_real_attacks else self.simulated_penalty_factor)
        # `pretrained_weight` is 0 for grayscale or infrared cameras, because the pretrained networks were
        # trained on color images.
        pretrained_weight = float(examples.store.preprocessing.needs_colour)

        sample = _sample_cross_validation_records(records)
        features = self._load_features(params, examples, sample)
        pretrained_logits = pretrained_weight * features[:, PRETRAINED_LOGIT_INDEX]
        probe_features = features[:, :PRETRAINED_LOGIT_INDEX]

        if not pretrained_weight:
            head_weight = 1.0
        elif has_real_attacks:
            head_weight = self.select_weight(pretrained_logits, probe_features, sample)
        else:  # Simulated attacks cannot validate a probe that was trained on the same simulator.
            head_weight = 0.5 if has_few_subjects(records) else 1.0
        logit_scale = self.compute_logit_scale(head_weight) if pretrained_weight else 1.0
        live_threshold = None
        if not has_real_attacks:
            probe_logits = LOGIT_SCALE * predict_out_of_fold_scores(probe_features, sample, penalty)
            fused_logits = logit_scale * (pretrained_logits + head_weight * probe_logits)
            live_threshold = sigmoid(compute_live_threshold(fused_logits, sample))

        weights, bias = solve_ridge(drop_feature(moments, PRETRAINED_LOGIT_INDEX), penalty)
        scale = logit_scale * head_weight * LOGIT_SCALE
        head = create_linear_head(np.append(scale * weights, logit_scale * pretrained_weight), scale * bias)
        # The baseline head reads the pretrained logit from the cached features, to avoid a forward pass.
        baseline_head = create_linear_head(np.append(0 * weights, 1), 0.0)
        baseline = self._create_backend(params, baseline_head) if pretrained_weight else None
        return FusionResult(self._create_backend(params, head), baseline, head_weight, live_threshold)

    def select_weight(
        self,
        pretrained_logits: Logits,
        features: Float[np.ndarray, "records features"],
        records: Sequence[Record],
    ) -> float:
        """Return the probe's fusion weight, given its `features` for records that include real attacks."""
        probe_logits = LOGIT_SCALE * predict_out_of_fold_scores(features, records, self._penalty)
        return select_head_weight(pretrained_logits, probe_logits, records)

    def compute_logit_scale(self, head_weight: float) -> float:
        """Return the factor of the fused logit. It changes no verdict at a threshold of 0.5."""
        return 1.0

    def _load_features(
        self, params: Params, examples: ExampleStream, records: Sequence[Record]
    ) -> Float[np.ndarray, "records features"]:
        cache = self._get_cache(params)
        features = np.zeros((len(records), cache.feature_count), np.float32)
        local_indices = (
            index for index, record in enumerate(records) if distributed.is_assigned_to_host(record)
        )
        for indices in itertools.batched(local_indices, 64, strict=False):
            views = [examples.store.load_regions(records[index])[0].views for index in indices]
            features[list(indices)] = cache.get_features(stack_views(views, self._model.view_names))
        return distributed.all_reduce_sum(features)


class FusionFineTuner(GradientTrainer):
    """Fine-tunes DINOv2 alone, and adds the pretrained logit afterward.

    With that logit in the loss, the images that it already classifies correctly would give no gradient.
    """

    def are_layers_frozen(self, layers: Sequence[str]) -> bool:
        freeze_mask = create_freeze_mask(self._config.optimizer.frozen, self._shapes)
        return all(jax.tree.leaves([freeze_mask[layer] for layer in layers]))

    def init_state(self, params: Params, total_steps: int) -> Checkpoint:
        """Initialize the head to zero, because a random head's first gradients would degrade the backbone."""
        zero_head = jax.tree.map(lambda leaf: 0 * leaf, params[HEAD])
        return super().init_state(params | {HEAD: zero_head}, total_steps)

    def finalize_model(self, checkpoint: Checkpoint, examples: ExampleStream) -> FusionResult:
        params = checkpoint.state.params
        if not examples.store.preprocessing.needs_colour:
            return FusionResult(JaxBackend(self._model, params))
        baseline = get_pretrained_network(self._model).create_backend(params)
        trained_kernel = params[HEAD]["kernel"][:PRETRAINED_LOGIT_INDEX]
        head = params[HEAD] | {"kernel": np.concatenate([trained_kernel, baseline.params[HEAD]["kernel"]])}
        return FusionResult(JaxBackend(self._model, params | {HEAD: head}), baseline, head_weight=1.0)


def select_head_weight(pretrained_logits: Logits, probe_logits: Logits, records: Sequence[Record]) -> float:
    """Return the weight in `HEAD_WEIGHTS` that out-of-fold logits support.

    A larger weight is selected only if it reduces the balanced error by more than two standard errors.
    """
    live = np.array([record.live for record in records])
    sample_weights = compute_balanced_weights(records)
    errors = {
        weight: ((pretrained_logits + weight * probe_logits >= 0) != live) * sample_weights
        for weight in HEAD_WEIGHTS
    }
    selected_weight = HEAD_WEIGHTS[0]
    for weight in HEAD_WEIGHTS[1:]:
        error_reduction = errors[selected_weight] - errors[weight]
        if error_reduction.sum() > 2 * np.linalg.norm(error_reduction):
            selected_weight = weight
    return selected_weight


def compute_live_threshold(logits: Logits, records: Sequence[Record]) -> float:
    """Return a logit threshold for live-only training data, from the records that are not simulated.

    It is `LIVE_THRESHOLD_FRACTION` of the way from 0 to the live logits' `LIVE_QUANTILE`. The quantile itself
    would reject many subjects, and 0 accepts full-frame replay attacks.
    """
    live_logits = logits[[not record.original_path for record in records]]
    quantile = float(np.quantile(live_logits, LIVE_QUANTILE))
    return min(LIVE_THRESHOLD_FRACTION * quantile, quantile)


def has_few_subjects(records: Sequence[Record]) -> bool:
    """Return whether `records` has under 3 subjects or clips or, without such IDs, under 50 real images."""
    originals = [record for record in records if not record.original_path]
    groups = {record.subject or record.clip for record in originals} - {""}
    return len(groups) < 3 if groups else len(originals) < 50


def _sample_cross_validation_records(records: Sequence[Record]) -> list[Record]:
    originals = [record for record in records if not record.original_path]
    originals = subsample_records(originals, MAX_CROSS_VALIDATION_IMAGES)
    original_paths = {record.path for record in originals}
    return [*originals, *(record for record in records if record.original_path in original_paths)]
