"""Measures how faults of a capture change a face detector's verdicts, and how many live frames it refuses.

python -m benchmarks.capture_quality flips face SET... --per-class=20
python -m benchmarks.capture_quality refusals face SET... --group-by=session

Each SET is a directory with a manifest.csv of `path` and `label`.
"""

import argparse
import csv
import dataclasses
import functools
import io
import random
from collections import Counter, defaultdict
from pathlib import Path

from PIL import Image
from tabulate import tabulate

import lbpnet_jax
from lbpnet_jax.data.codecs.pixels import serialize_image
from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.preprocessing import detect_regions
from lbpnet_jax.data.regions import Box
from lbpnet_jax.errors import Unassessable
from lbpnet_jax.evaluation import capture_perturbations as perturbations


def add_compressed_bars(frame, box, aspect, color, quality):
    padded = perturbations.add_bars(frame, box, aspect, color)
    return Image.open(io.BytesIO(serialize_image(padded, "JPEG", quality=quality)))


def darken_frame_with_highlight(frame, box):
    """Darken the frame, and saturate a corner with 1/64 of its area, as a lamp in view would."""
    darkened = perturbations.scale_brightness(frame, box, gain=0.25)
    darkened.paste("white", (0, 0, frame.width // 8, frame.height // 8))
    return darkened


# `CAPTURE_PERTURBATIONS`, extended with other parameter values for the same perturbations.
CHANGES = perturbations.CAPTURE_PERTURBATIONS | {
    "gain 0.12": functools.partial(perturbations.scale_brightness, gain=0.12),
    "gain 0.4": functools.partial(perturbations.scale_brightness, gain=0.4),
    "gain 1.8": functools.partial(perturbations.scale_brightness, gain=1.8),
    "blur 3": functools.partial(perturbations.blur_frame, sigma=3),
    "background 0.012": functools.partial(perturbations.blur_background, relative_sigma=0.012),
    "gain 0.25, highlight": darken_frame_with_highlight,
    "white bars, JPEG": functools.partial(add_compressed_bars, aspect=16 / 9, color="white", quality=95),
    "black bars, JPEG": functools.partial(add_compressed_bars, aspect=1, color="black", quality=75),
    "crop 1.3": functools.partial(perturbations.crop_to_region, scale=1.3),
    "zoom 1.5": functools.partial(perturbations.zoom_frame, factor=1.5),
    "sideways": functools.partial(perturbations.rotate_frame, angle=90),
    "width 0.7": functools.partial(perturbations.squeeze_frame, factor=0.7),
}


def read_manifest(directory):
    with (directory / "manifest.csv").open(newline="") as file:
        return [row | {"path": directory / row["path"]} for row in csv.DictReader(file)]


def sample_rows(directory, count_per_class, seed):
    rows = read_manifest(directory)
    random.Random(seed).shuffle(rows)
    for label in ("live", "spoof"):
        yield from [row for row in rows if row["label"] == label][:count_per_class]


def measure_verdict_flips(detector, rows, change_names):
    """Return the counts of (label, verdict) after each change, over the frames that were judged correctly."""
    counts = {name: Counter() for name in change_names}
    for row in rows:
        frame = read_image(row["path"])
        (original,) = detector.predict(frame)
        if original.verdict != row["label"]:
            continue
        box = Box.from_bounds(
            original.x, original.y, original.x + original.width, original.y + original.height
        )
        for name in change_names:
            (prediction,) = detector.predict(CHANGES[name](frame, box))
            counts[name][row["label"], prediction.verdict] += 1
    return counts


def format_verdict_flips(counts):
    table = []
    for name, count in counts.items():
        live_count = sum(number for (label, _), number in count.items() if label == "live")
        flipped_count = count["live", "spoof"] + count["spoof", "live"]
        refused_count = count["live", "unassessed"] + count["spoof", "unassessed"]
        table.append(
            [
                name,
                f"{flipped_count / count.total():.1%}",
                f"{count['live', 'spoof']} of {live_count}",
                f"{count['spoof', 'live']} of {count.total() - live_count}",
                f"{refused_count / count.total():.0%}",
            ]
        )
    return tabulate(table, ["Change", "Flipped", "Live to spoof", "Spoof to live", "Unassessed"], "github")


def measure_unassessed_rates(detector, directory, group_column):
    """Return a table row for the live frames of each group. It runs the input checks, and no network."""
    codes_by_group = defaultdict(Counter)
    for row in read_manifest(directory):
        if row["label"] != "live":
            continue
        code = ""
        try:
            detect_regions(read_image(row["path"]), detector.preprocessing)
        except Unassessable as error:
            code = str(error.code)
        codes_by_group[row.get(group_column, "")][code] += 1
    table = []
    for group, codes in sorted(codes_by_group.items()):
        frame_count = codes.total()
        del codes[""]
        table.append([directory.name, group, frame_count, f"{codes.total() / frame_count:.1%}", dict(codes)])
    return table


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measurement", choices=("flips", "refusals"))
    parser.add_argument("detector")
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--per-class", type=int, default=20, help="frames of each class from each set")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--changes", nargs="+", choices=CHANGES, default=list(CHANGES))
    parser.add_argument("--group-by", default="", help="a manifest column")
    parser.add_argument("--unchecked", action="store_true", help="disable corrections and quality checks")
    arguments = parser.parse_args()

    detector = lbpnet_jax.load(arguments.detector)
    if arguments.unchecked:
        preprocessing = dataclasses.replace(detector.preprocessing, corrects_frames=False, capture_limits={})
        detector = dataclasses.replace(detector, preprocessing=preprocessing)
    if arguments.measurement == "refusals":
        table = [
            row
            for path in arguments.sets
            for row in measure_unassessed_rates(detector, path, arguments.group_by)
        ]
        print(tabulate(table, ["Set", "Group", "Live frames", "Refused", "Codes"], "github"))
        return
    totals = {name: Counter() for name in arguments.changes}
    for path in arguments.sets:
        counts = measure_verdict_flips(
            detector, sample_rows(path, arguments.per_class, arguments.seed), arguments.changes
        )
        print(f"{path.name}\n\n{format_verdict_flips(counts)}\n", flush=True)
        for name, count in counts.items():
            totals[name] += count
    print(f"All sets\n\n{format_verdict_flips(totals)}")


if __name__ == "__main__":
    main()
