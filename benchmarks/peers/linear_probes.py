"""Minimal PyTorch equivalents of the `face` and `fingerprint` configs, with random backbone weights.

python -m benchmarks.peers.linear_probes WORKLOAD_JSON RECORDS_JSON_FILE
"""

import itertools
import json
import sys
from pathlib import Path

import cv2
import numpy as np
import torch

from benchmarks.peers.torch_backbones import BACKBONES
from benchmarks.peers.with_opencv import CropSpec, FaceCropper
from benchmarks.tasks import Workload

BATCH_SIZE = 4  # The batch size with the highest throughput on a CPU.
FACE_CROP_SPECS = (CropSpec(2.7, 224), CropSpec(2.7, 80), CropSpec(4.0, 80))


class FeatureExtractor:
    """Region detection and a frozen backbone, given a key of `BACKBONES` and that class's arguments."""

    def __init__(self, network, options, size):
        self._model = BACKBONES[network](options, size).eval().to(memory_format=torch.channels_last)
        self._face_cropper = FaceCropper() if network == "face" else None

    def extract_views(self, frame):
        """Return the backbone's input crops for a BGR frame, or None if it has no face."""
        if self._face_cropper:
            return self._face_cropper.crop_face(frame, FACE_CROP_SPECS)
        blurred = cv2.blur(frame[..., 0], (15, 15))
        _, foreground_mask = cv2.threshold(blurred, 0, 1, cv2.THRESH_BINARY_INV | cv2.THRESH_OTSU)
        x, y, width, height = cv2.boundingRect(foreground_mask)
        masked = np.where(foreground_mask[..., None], frame, np.uint8(255))
        return [cv2.getRectSubPix(masked, (320, 320), (x + width // 2, y + height // 2))]

    @torch.inference_mode()
    def compute_features(self, regions):
        """Return a row of features for each region, which is a list of views."""
        features = []
        for batch in itertools.batched(regions, BATCH_SIZE, strict=False):
            view_batches = (torch.from_numpy(np.stack(views)) for views in zip(*batch, strict=True))
            inputs = [(pixels.permute(0, 3, 1, 2) - 117.0) / 58 for pixels in view_batches]
            features.append(self._model.extract_features(*inputs).numpy())
        return np.concatenate(features)

    def score_frame(self, frame):
        views = self.extract_views(frame)
        if views is None:
            return None
        return self.compute_features([views]) @ self._model.head.weight.detach().numpy().T


def train_linear_probe(workload, records):
    """Fit a ridge regression on backbone features, and print its test accuracy.

    Args:
        workload: With `mirror_average`, the training features also include each image's horizontal flip,
            and one augmented crop for each epoch.
        records: A (path, is_live, is_test) triple for each image.
    """
    from sklearn.linear_model import Ridge

    extractor = FeatureExtractor(workload.network, workload.options, workload.size)
    regions = []
    flags = []
    for path, is_live, is_test in records:
        views = extractor.extract_views(cv2.imread(path))
        if views is not None:
            regions.append(views)
            flags.append((is_live, is_test))
    is_live, is_test = np.array(flags).T

    tta_features = [extractor.compute_features(regions)]
    augmented_features = []
    if workload.mirror_average:
        tta_features.append(extractor.compute_features([view[:, ::-1]] for (view,) in regions))
        rng = np.random.default_rng(0)
        train_views = [view for (view,) in itertools.compress(regions, ~is_test)]
        for _ in range(workload.epoch_count):
            augmented_features.append(
                extractor.compute_features([_augment_view(view, rng)] for view in train_views)
            )
    train_features = [features[~is_test] for features in tta_features] + augmented_features
    targets = np.tile(2 * is_live[~is_test] - 1, len(train_features))
    probe = Ridge(workload.weight_decay).fit(np.concatenate(train_features), targets)
    predictions = probe.predict(np.mean(tta_features, axis=0)[is_test]) > 0
    print(np.mean(predictions == is_live[is_test]))


def _augment_view(view, rng):
    """Apply a random 224 x 224 crop, Gaussian blur and gain."""
    top, left = rng.integers(0, len(view) - 224, 2)
    crop = cv2.GaussianBlur(view[top : top + 224, left : left + 224], (5, 5), rng.uniform(0.1, 1))
    return cv2.convertScaleAbs(crop, alpha=rng.uniform(0.7, 1.4))


if __name__ == "__main__":
    train_linear_probe(Workload(*json.loads(sys.argv[1])), json.loads(Path(sys.argv[2]).read_text()))
