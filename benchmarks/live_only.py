"""Measures the `face` config's error rates on real attacks, after training on live images only.

    python -m benchmarks.live_only SOURCE... [--frames=20] [--seeds=3]

For each source and seed, the training split is the live images of half of the subjects, and the test split is
every image of the other subjects. A source with fewer than two subjects is split by image instead.
"""

import argparse
import csv
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tabulate import tabulate

import lbpnet_jax
from lbpnet_jax import runtime
from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.data.records import Record


class ErrorRates(NamedTuple):
    """The test error rates of the trained detector and of the pretrained one, as fractions."""

    eer: float
    hter: float
    pretrained_eer: float
    pretrained_hter: float


def split_records(records: list[Record], max_train_count: int | None, seed: int) -> dict[str, list[Record]]:
    """Split records by subject.

    Args:
        records: The labeled records of one source.
        max_train_count: The maximum number of training images, or None for no limit.
        seed: The random seed.

    Returns:
        The records of "train", which are all live, and of "test".
    """
    rng = np.random.default_rng(seed)
    has_multiple_subjects = len({record.subject for record in records}) > 1

    def get_split_group_id(record: Record) -> str:
        return record.subject if has_multiple_subjects else record.path

    groups = sorted({get_split_group_id(record) for record in records if record.live})
    train_groups = set(rng.permutation(groups)[: len(groups) // 2])
    live_records = [
        record for record in records if record.live and get_split_group_id(record) in train_groups
    ]
    return {
        "train": [live_records[index] for index in rng.permutation(len(live_records))[:max_train_count]],
        "test": [record for record in records if get_split_group_id(record) not in train_groups],
    }


def write_manifest(path: Path, source: Path, splits: dict[str, list[Record]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "label", "split", "subject"])
        for split, records in splits.items():
            writer.writerows(
                [source / record.path, record.label, split, record.subject] for record in records
            )


def measure_error_rates(source: Path, max_train_count: int | None, seed: int) -> ErrorRates:
    """Train and evaluate `face` on the split of `source` that `split_records` returns."""
    splits = split_records(list(open_labeled_dataset(source).records), max_train_count, seed)
    with tempfile.TemporaryDirectory() as directory:
        manifest_path = Path(directory, "manifest.csv")
        write_manifest(manifest_path, source, splits)
        config = lbpnet_jax.load_config("face")
        config.data.source = str(manifest_path)
        config.seed = seed
        config.report.stress_sample = 0
        metrics = lbpnet_jax.train(config, Path(directory, "run"))
    trained = metrics["test"]
    pretrained = metrics["ready"]
    return ErrorRates(trained["eer"], trained["hter"], pretrained["eer"], pretrained["hter"])


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="+", type=Path, help="labeled directories")
    parser.add_argument("--frames", type=int, help="the maximum number of live training images")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    runtime.initialize_runtime(None)
    percentages = {}
    for source in arguments.sources:
        rates = [
            measure_error_rates(source.resolve(), arguments.frames, seed) for seed in range(arguments.seeds)
        ]
        percentages[source.name] = 100 * np.mean(rates, axis=0)
    percentages["mean"] = np.mean(list(percentages.values()), axis=0)
    rows = [[name, *values] for name, values in percentages.items()]
    headers = ["Source", "EER", "HTER", "EER, pretrained", "HTER, pretrained"]
    print(tabulate(rows, headers, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
