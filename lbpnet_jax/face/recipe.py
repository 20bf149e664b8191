"""The training recipe of the face fusion networks."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float

from lbpnet_jax import distributed
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.data.records import Record, Splits
from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.metrics import Metrics, compute_metrics
from lbpnet_jax.evaluation.scorer import Scorer
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.face.capture_rules import CLIP_RULE
from lbpnet_jax.face.color_check import ColorCheck
from lbpnet_jax.face.ensemble import FaceEnsemble
from lbpnet_jax.face.ensemble_weights import load_face_ensemble
from lbpnet_jax.face.fusion_model import get_pretrained_network
from lbpnet_jax.face.quality_check import QualityCheck, describe_omitted_limits
from lbpnet_jax.face.score_fusion import FusionFineTuner, FusionProbeTrainer, FusionResult, has_few_subjects
from lbpnet_jax.face.silent_face_weights import load_silent_face
from lbpnet_jax.face.simulated_records import add_simulated_attacks
from lbpnet_jax.face.source_fusion import SourceFusionTrainer
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.verdicts import ClipRule
from lbpnet_jax.models.params import Params, PretrainedParams
from lbpnet_jax.training.recipe import Recipe, ReportAdditions
from lbpnet_jax.training.state import TrainingResult
from lbpnet_jax.training.trainer import Trainer

# A final cross-entropy loss above this threshold indicates chance-level predictions.
CHANCE_LOSS = 0.95 * math.log(2)


class FaceRecipe(Recipe):
    """Trains a logit that is fused with a pretrained one. Attacks are simulated where the data has none."""

    allows_live_only = True
    threshold_rules = (*Recipe.threshold_rules, "held_out_live")

    @property
    def uses_ensemble(self) -> bool:
        """Whether the pretrained logit is that of `face`, and not that of `silent_face`."""
        return get_pretrained_network(self.model) is FaceEnsemble

    def create_probe_trainer(self) -> Trainer:
        trainer_class = SourceFusionTrainer if self.uses_ensemble else FusionProbeTrainer
        return trainer_class(self.config, self.model)

    def create_gradient_trainer(self) -> Trainer:
        trainer = FusionFineTuner(self.config, self.model, self.shapes)
        pretrained_layers = get_pretrained_network(self.model).layers
        if not trainer.are_layers_frozen(pretrained_layers):
            raise UserError(
                "The pretrained detector's networks get no gradient, so weight decay would erase them. "
                f"Keep {','.join(pretrained_layers)} in optimizer.frozen."
            )
        return trainer

    def fit_preprocessing(self, records: Sequence[Record]) -> Preprocessing:
        preprocessing = ColorCheck().fit(super().fit_preprocessing(records), records)
        return dataclasses.replace(preprocessing, corrects_frames=self.uses_ensemble)

    def fit_scoring_checks(self, preprocessing: Preprocessing, records: Sequence[Record]) -> Preprocessing:
        """Add the quality check, except to the `face` network, whose stored runs keep their scores."""
        if not self.uses_ensemble:
            return preprocessing
        return QualityCheck().fit(preprocessing, [record for record in records if not record.original_path])

    def get_clip_rule(self) -> ClipRule:
        return CLIP_RULE if self.uses_ensemble else super().get_clip_rule()

    def extend_splits(self, splits: Splits, preprocessing: Preprocessing) -> Splits:
        return add_simulated_attacks(splits, preprocessing)

    def load_pretrained_layers(self, shapes: Params) -> PretrainedParams:
        """Load the backbone from `model.weights`, and always load the pretrained detector's layers."""
        params, files = load_face_ensemble() if self.uses_ensemble else load_silent_face()
        backbone_shapes = {name: shapes[name] for name in shapes if name not in params}
        backbone = super().load_pretrained_layers(backbone_shapes)
        return PretrainedParams(params | backbone.params, [*files, *backbone.files])

    def select_threshold(self, result: TrainingResult, dev_scores: ScoreSet) -> float:
        assert isinstance(result, FusionResult)
        if self.config.threshold.rule == "held_out_live" and result.live_threshold is not None:
            return result.live_threshold
        return super().select_threshold(result, dev_scores)

    def is_at_chance_level(
        self, result: TrainingResult, losses: Float[np.ndarray, "steps"] | None, dev_metrics: Metrics
    ) -> bool:
        assert isinstance(result, FusionResult)
        if result.baseline and losses is not None:
            # Compare the training loss with `CHANCE_LOSS`, because the pretrained logit yields a high AUC
            # even if training failed.
            return bool(losses[-len(losses) // 5 :].mean() > CHANCE_LOSS)
        return super().is_at_chance_level(result, losses, dev_metrics)

    def create_report_additions(
        self, result: TrainingResult, preprocessing: Preprocessing, splits: Splits, test_metrics: Metrics
    ) -> ReportAdditions:
        """Evaluate the pretrained detector on the test split, and warn of the run's limitations."""
        assert isinstance(result, FusionResult)
        warnings = [*_generate_warnings(result, splits), *describe_omitted_limits(preprocessing)]
        details = {"head_weight": result.head_weight}
        if not result.baseline:
            return ReportAdditions(warnings, details=details)
        detector = Detector(result.baseline, preprocessing, clip_rule=self.get_clip_rule())
        scores = Scorer(detector, splits.test, map_shards=distributed.map_across_hosts)(splits.test)
        baseline = compute_metrics(scores, detector.threshold)
        if baseline.hter is not None and (test_metrics.hter or 0) > baseline.hter:
            warnings.append(
                f"On these test images the pretrained detector does better: HTER {baseline.hter:.2%} "
                f"against {test_metrics.hter:.2%}. Add training images like them, or use it instead."
            )
        note = (
            f"This run adds a trained logit to the pretrained detector's, with weight {result.head_weight}."
        )
        return ReportAdditions(warnings, baseline, details, [note])


def _generate_warnings(result: FusionResult, splits: Splits) -> Iterator[str]:
    if any(record.original_path for record in splits.test):
        yield (
            "Every attack metric is from simulated attacks, since the test images were all live. "
            "Only FRR is real: the other rates favor a detector that was trained with the same simulator. "
            "Evaluate on real print and replay attacks before you rely on this detector."
        )
    elif any(record.original_path for record in splits.train):
        yield "Where the training data had no attacks, they were simulated. The test attacks are real."
    if result.live_threshold is not None and has_few_subjects(splits.train):
        yield (
            "The live images have under 3 subjects, or under 50 frames without subject IDs. This detector "
            "may reject other subjects and scenes. Add 20 or more subjects, each in a directory under live."
        )
    if result.head_weight == 0:
        yield (
            "Cross-validation showed no gain over the pretrained detector, so this one gives the same "
            "scores. To improve on it, add more subjects, and attacks that it accepts."
        )
