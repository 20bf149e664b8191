"""Measures the CPU time and peak memory of reading a generated tree with CelebA-Spoof's layout and size.

    python -m benchmarks.dataset_scale DIRECTORY

The tree is written on the first run, and takes 3 GB. Its images are 32 x 32 noise, so the times exclude the
decoding of full-size photos.
"""

import argparse
import json
import resource
import sys
import time
from pathlib import Path

import numpy as np

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.data.readers.verification import verify_dataset
from lbpnet_jax.data.splits.protocols import split_dataset

IMAGE_COUNT = 625_537
TEST_FRACTION = 67_170 / IMAGE_COUNT
IMAGES_PER_SUBJECT = 62


def write_tree(root: Path, image_count: int) -> None:
    """Write the images, an empty box file for each, and the label files of intra_test."""
    rng = np.random.default_rng(0)
    labels: dict[str, dict[str, list[int]]] = {"train": {}, "test": {}}
    for index in range(image_count):
        subject = index // IMAGES_PER_SUBJECT
        split = "test" if subject * IMAGES_PER_SUBJECT < TEST_FRACTION * image_count else "train"
        is_spoof = index % 3 > 0
        directory = f"Data/{split}/{subject}/{'spoof' if is_spoof else 'live'}"
        if index % IMAGES_PER_SUBJECT < 3:
            (root / directory).mkdir(parents=True, exist_ok=True)
        Path(f"{root}/{directory}/{index}.pgm").write_bytes(b"P5 32 32 255\n" + rng.bytes(32 * 32))
        Path(f"{root}/{directory}/{index}_BB.txt").write_bytes(b"")
        attack_labels = [1 + index % 10, 1, 1, 1] if is_spoof else [0] * 4
        labels[split][f"{directory}/{index}.pgm"] = [0] * 40 + attack_labels
    (root / "metas/intra_test").mkdir(parents=True)
    for split, labels_by_path in labels.items():
        (root / f"metas/intra_test/{split}_label.json").write_text(json.dumps(labels_by_path))


def print_usage(stage: str) -> None:
    """Print the process's CPU time and peak resident memory so far."""
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit
    print(f"{stage}: {time.process_time():.0f} CPU seconds, {peak_bytes / 1e9:.2f} GB peak", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--image-count", type=int, default=IMAGE_COUNT)
    arguments = parser.parse_args()
    if not arguments.directory.exists():
        write_tree(arguments.directory, arguments.image_count)
        print("Wrote the tree. Run the command again to measure.")
        return
    open_labeled_dataset(arguments.directory / "metas/intra_test/test_label.json")
    print_usage("Opened test_label.json")
    dataset = open_labeled_dataset(arguments.directory)
    print_usage(f"Opened the root, with {len(dataset.records):,} images")
    dataset = verify_dataset(dataset, skip_corrupt=False)
    print_usage("Decoded the images and clustered near-duplicates")
    audit_dataset(dataset, split_dataset(dataset, validation=0.1))
    print_usage("Made a validation split and audited the data")


if __name__ == "__main__":
    main()
