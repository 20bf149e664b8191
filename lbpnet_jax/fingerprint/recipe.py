"""The training recipe of the `ridges` network."""

import numpy as np

from lbpnet_jax.data.records import subsample_records
from lbpnet_jax.data.regions import BACKGROUND_LEVEL
from lbpnet_jax.fingerprint.augmentation import extract_distorted_fingerprint
from lbpnet_jax.fingerprint.model import AREA_INDEX, AREA_PENALTY_KEY, AREA_UNIT, TYPICAL_AREA_KEY
from lbpnet_jax.models.linear_head import LIVE_ONE_HOT, create_linear_head
from lbpnet_jax.training.input_pipeline import ExampleStream
from lbpnet_jax.training.linear_probe import LOGIT_SCALE, LinearProbeTrainer
from lbpnet_jax.training.recipe import Recipe
from lbpnet_jax.training.ridge_regression import drop_feature, solve_ridge
from lbpnet_jax.training.state import Checkpoint, TrainingResult
from lbpnet_jax.training.trainer import Trainer

# The margin and the penalty are in units of the regression target, where live is 1 and spoof is -1.
SPOOF_MARGIN = 0.1  # The offset that is subtracted from every regression output.
# The penalty at zero foreground area, which decreases linearly to 0 at the median training area.
SMALL_AREA_PENALTY = 0.5
AREA_SAMPLE_SIZE = 200


class FingerprintRecipe(Recipe):
    """Trains the `ridges` network with `FingerprintProbeTrainer`."""

    def create_probe_trainer(self) -> Trainer:
        return FingerprintProbeTrainer(self.config, self.model)


class FingerprintProbeTrainer(LinearProbeTrainer):
    """Fits a linear probe with a bias toward spoof, which is larger for a small foreground area."""

    extract_patch = staticmethod(extract_distorted_fingerprint)

    def finalize_model(self, checkpoint: Checkpoint, examples: ExampleStream) -> TrainingResult:
        params, moments = checkpoint.state
        # Exclude the foreground area feature. If the training spoofs have small areas, the probe would
        # otherwise classify a large spoof as live.
        weights, bias = solve_ridge(drop_feature(moments, AREA_INDEX), self._penalty)
        head = create_linear_head(np.append(LOGIT_SCALE * weights, 0), LOGIT_SCALE * (bias - SPOOF_MARGIN))
        areas = [
            np.count_nonzero(examples.store.load_regions(record)[0].views["image"] < BACKGROUND_LEVEL)
            for record in subsample_records(examples.entries, AREA_SAMPLE_SIZE)
        ]
        head[TYPICAL_AREA_KEY] = np.array([np.median(areas) / AREA_UNIT], np.float32)
        head[AREA_PENALTY_KEY] = LOGIT_SCALE * SMALL_AREA_PENALTY * LIVE_ONE_HOT
        return TrainingResult(self._create_backend(params, head))
