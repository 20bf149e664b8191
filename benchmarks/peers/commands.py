"""Minimal peer equivalents of `lbpnet prepare`, `train` and `predict`, for n-LBPnet on NUAA.

python -m benchmarks.peers.commands SETTINGS_JSON COMMAND PATH...
"""

import io
import math
import sys
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.tasks import parse_settings

SCORING_BATCH_SIZE = 64


def create_peer(settings):
    """Return the `CaffePeer` or `TorchPeer` that `WorkerSettings` describe."""
    if settings.contender == "caffe":
        from benchmarks.peers.with_caffe import CaffePeer

        return CaffePeer(settings.workload)
    from benchmarks.peers.with_torch import TorchPeer

    return TorchPeer(settings)


def prepare_dataset(_settings, archive_path, output_path):
    """Decode every image into one .npz file. Session 3 is the test split."""
    with zipfile.ZipFile(archive_path) as archive:
        names = [name for name in archive.namelist() if name.endswith(".bmp")]
        images = [np.asarray(Image.open(io.BytesIO(archive.read(name))).convert("L")) for name in names]
    is_live = ["Client" in name for name in names]
    is_test = [name.split("_")[-2] == "03" for name in names]
    np.savez(output_path, names=names, images=images, is_live=is_live, is_test=is_test)


def train_model(settings, dataset_path, workdir):
    """Train on the images and their histogram-equalized copies, then score the test split."""
    peer = create_peer(settings)
    workload = settings.workload
    dataset = dict(np.load(dataset_path))
    is_test = dataset["is_test"]
    originals = [Image.fromarray(image) for image in dataset["images"][~is_test]]
    images = _resize_images([*originals, *map(ImageOps.equalize, originals)], workload.size)
    labels = np.tile(dataset["is_live"][~is_test], 2).astype(np.int64)
    permutation = np.random.RandomState(0).permutation(len(images))
    for indices in np.resize(permutation, (workload.step_count, workload.batch_size)):
        peer.train_step(images[indices], labels[indices])

    images = _resize_images(map(Image.fromarray, dataset["images"][is_test]), workload.size)
    # Pad the last batch by wrapping around, so that only one batch shape is compiled.
    batch_count = math.ceil(len(images) / SCORING_BATCH_SIZE)
    batches = np.resize(np.arange(len(images)), (batch_count, SCORING_BATCH_SIZE))
    logits = np.concatenate([peer.score_images(images[indices]) for indices in batches])[: len(images)]
    Path(workdir).mkdir()
    peer.save_weights(str(Path(workdir) / "weights"))
    np.save(str(Path(workdir) / "logits"), logits)


def predict_image(settings, weights_path, image_path):
    peer = create_peer(settings)
    peer.load_weights(weights_path)
    print(peer.score_images(_resize_images([Image.open(image_path).convert("L")], settings.workload.size)))


def _resize_images(images, size):
    arrays = [np.asarray(image.resize((size, size), Image.BILINEAR)) for image in images]
    return np.stack(arrays)[..., None]


def main():
    settings_json, command, *paths = sys.argv[1:]
    commands = {"prepare": prepare_dataset, "train": train_model, "predict": predict_image}
    commands[command](parse_settings(settings_json), *paths)


if __name__ == "__main__":
    main()
