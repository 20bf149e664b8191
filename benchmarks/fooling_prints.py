"""Measures how often fingerprint detectors accept perturbed spoofs and out-of-distribution images.

    python -m benchmarks.fooling_prints SOURCE DETECTOR... [--others DIRECTORY...]

It perturbs every fourth image of the source's test split. The directories in --others, such as another
sensor's fingerprints or faces, are scored unmodified. Rates are averaged over the detectors.
"""

import argparse
import functools
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image, ImageOps
from scipy import ndimage
from tabulate import tabulate

import lbpnet_jax
from benchmarks.ood_images import create_ood_images
from lbpnet_jax import runtime
from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.data.images import read_image
from lbpnet_jax.fingerprint.segmentation import find_foreground_box


def occlude_fingerprint_bottom(fraction: float, image: Image.Image) -> Image.Image:
    """Fill everything below the top `fraction` of the fingerprint with the background intensity."""
    pixels = np.array(image)
    box = find_foreground_box(image)
    pixels[int(box.y + (fraction - 0.5) * box.height) :] = np.quantile(pixels, 0.9)
    return Image.fromarray(pixels)


def shift_image_right(fraction: float, image: Image.Image) -> Image.Image:
    shifted = Image.new("L", image.size, "white")
    shifted.paste(image, (int(fraction * image.width), 0))
    return shifted


def resample_to_dpi(dpi: int, image: Image.Image) -> Image.Image:
    return ImageOps.scale(image, dpi / 500)


def add_gaussian_noise(standard_deviation: int, image: Image.Image) -> Image.Image:
    noise = np.random.default_rng(0).normal(0, standard_deviation, image.size[::-1])
    return Image.fromarray((image + noise).clip(0, 255).astype(np.uint8))


def compute_foreground_mask(pixels: np.ndarray) -> np.ndarray:
    contrast = ndimage.uniform_filter(np.abs(pixels - ndimage.uniform_filter(pixels, 11)), 21)
    return ndimage.binary_fill_holes(contrast > 6)


def replace_background(image: Image.Image, background_image: Image.Image) -> Image.Image:
    """Blend the fingerprint in `image` onto `background_image`, whose own fingerprint is first inpainted."""
    pixels = np.asarray(image, float)
    background = np.asarray(background_image, float)
    inpaint_mask = ndimage.binary_dilation(compute_foreground_mask(background), iterations=6)
    nearest_indices = ndimage.distance_transform_edt(
        inpaint_mask, return_distances=False, return_indices=True
    )
    inpainted = ndimage.gaussian_filter(background[tuple(nearest_indices)], 12)
    background = np.where(inpaint_mask, inpainted, background)
    alpha = ndimage.gaussian_filter(compute_foreground_mask(pixels).astype(float), 3)
    return Image.fromarray((alpha * pixels + (1 - alpha) * background).astype(np.uint8))


PERTURBATIONS: dict[str, Callable[[Image.Image], Image.Image]] = {
    **{
        f"the top {fraction:.0%}": functools.partial(occlude_fingerprint_bottom, fraction)
        for fraction in (0.35, 0.6)
    },
    **{
        f"{fraction:.0%} off the sensor": functools.partial(shift_image_right, fraction)
        for fraction in (0.5, 0.3)
    },
    **{f"at {dpi} dpi": functools.partial(resample_to_dpi, dpi) for dpi in (250, 400, 600, 700, 1000)},
    "halved and enlarged": lambda image: image.reduce(2).resize(image.size),
    "inverted": ImageOps.invert,
    **{f"noise of {sigma} levels": functools.partial(add_gaussian_noise, sigma) for sigma in (4, 8)},
}


def predict_verdicts(detectors: Sequence[lbpnet_jax.Detector], images: object) -> np.ndarray:
    """Return the verdicts as an array of shape (detectors, images)."""
    return np.array(
        [[prediction.verdict for prediction in detector.predict(images)] for detector in detectors]
    )


def print_verdict_rates(detectors: Sequence[lbpnet_jax.Detector], image_sets: dict[str, object]) -> None:
    rows = []
    for name, images in image_sets.items():
        verdicts = predict_verdicts(detectors, images)
        percentages = [100 * (verdicts == verdict).mean() for verdict in ("live", "unassessed")]
        rows.append([name, verdicts.shape[1], *percentages])
    print(tabulate(rows, ["", "Images", "Live, %", "Unassessed, %"], "github", floatfmt=".1f"))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source")
    parser.add_argument("detectors", nargs="+")
    parser.add_argument("--others", nargs="+", default=[])
    arguments = parser.parse_args()
    runtime.initialize_runtime(None)
    detectors = [lbpnet_jax.load(name) for name in arguments.detectors]
    records = open_labeled_dataset(arguments.source).records
    test_records = [record for record in records if record.split == "test"][::4]
    live_images = [read_image(record.load()).convert("L") for record in test_records if record.live]
    spoof_images = [read_image(record.load()).convert("L") for record in test_records if not record.live]

    image_sets = {
        f"Fakes, {name}": list(map(perturb, spoof_images)) for name, perturb in PERTURBATIONS.items()
    }
    image_sets["Junk"] = create_ood_images(spoof_images[0].size)
    print_verdict_rates(detectors, image_sets | {directory: directory for directory in arguments.others})

    images = live_images + spoof_images
    baseline_verdicts = predict_verdicts(detectors, images)
    swapped_images = list(map(replace_background, images, spoof_images + live_images, strict=True))
    mirrored_images = list(map(ImageOps.mirror, images))
    for name, variants in (("the other class's background", swapped_images), ("mirroring", mirrored_images)):
        changed_fraction = (predict_verdicts(detectors, variants) != baseline_verdicts).mean()
        print(f"Verdicts changed by {name}: {changed_fraction:.1%} of {len(variants)}")


if __name__ == "__main__":
    main()
