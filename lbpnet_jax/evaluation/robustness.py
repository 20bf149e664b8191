"""Stress tests: scoring the test images again under perturbations that should not change a verdict."""

import io
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance, ImageFilter, ImageOps

from lbpnet_jax.data.images import Perturbation
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import get_choice
from lbpnet_jax.evaluation.metrics import compute_metrics
from lbpnet_jax.evaluation.scores import ScoreSet

# The minimum absolute increase in each error rate that flags severe degradation. An increase of 0.2
# in FAR or FRR raises HTER by 0.1. BPNRR is included because FRR is undefined if every live sample is
# unassessed.
COLLAPSE_MARGINS = {"eer": 0.1, "far": 0.2, "frr": 0.2, "bpnrr": 0.2}
# Capture perturbations are checked only for the "flipped" rate (opposite verdicts), because "unassessed" is a
# valid verdict for a perturbed capture.
CAPTURE_COLLAPSE_MARGINS = {"flipped": 0.2}
# Capture perturbations are applied to `CAPTURE_SAMPLE_FRACTION` of the sample, with a minimum of
# `MIN_CAPTURE_SAMPLE_SIZE` images.
CAPTURE_SAMPLE_FRACTION = 0.2
MIN_CAPTURE_SAMPLE_SIZE = 20

ScoreFunction = Callable[[Sequence[Record], Perturbation | None], ScoreSet]


class RateChange(NamedTuple):
    before: float
    after: float


class StressResult(NamedTuple):
    """The result of one stress test. The rates are those of `Metrics`, on the perturbed images.

    Attributes:
        image_count: The number of images.
        unassessed_count: The number of perturbed images without a score.
        changed_fraction: The fraction of images whose verdict changed.
        collapses: The rates that increased by at least their `COLLAPSE_MARGINS`, by name.
        flipped_fraction: The fraction of the correct verdicts that became the opposite one, if there are any.
    """

    image_count: int
    unassessed_count: int
    changed_fraction: float
    collapses: dict[str, RateChange]
    eer: float | None
    far: float | None
    frr: float | None
    hter: float | None
    apnrr: float | None = None
    bpnrr: float | None = None
    flipped_fraction: float | None = None


def _compress_jpeg(image: Image.Image) -> Image.Image:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=50)
    return Image.open(buffer).copy()


def _shift_image(image: Image.Image) -> Image.Image:
    """Translate the image up and left by 5% of each side, with edge padding."""
    rows = np.minimum(np.arange(image.height) + image.height // 20, image.height - 1)
    columns = np.minimum(np.arange(image.width) + image.width // 20, image.width - 1)
    return Image.fromarray(np.asarray(image)[rows][:, columns])


def _add_noise(image: Image.Image) -> Image.Image:
    """Add Gaussian noise with a standard deviation of 8, seeded by the pixels' CRC for reproducibility."""
    pixels = np.asarray(image)
    noise = np.random.default_rng(zlib.crc32(pixels.tobytes())).normal(0, 8, pixels.shape)
    return Image.fromarray((pixels + noise).round().clip(0, 255).astype(np.uint8))


def _occlude_lower_half(image: Image.Image) -> Image.Image:
    """Simulate a partial capture by filling the lower half with the 90th percentile of intensity."""
    pixels = np.array(image)
    pixels[image.height // 2 :] = np.quantile(pixels, 0.9)
    return Image.fromarray(pixels)


# Each perturbation preserves the image's size and mode.
PERTURBATIONS: dict[str, Perturbation] = {
    "mirrored": ImageOps.mirror,
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.3),
    "darker": lambda image: ImageEnhance.Brightness(image).enhance(0.7),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(1)),
    "jpeg": _compress_jpeg,
    "downscaled": lambda image: image.reduce(2).resize(image.size, Image.Resampling.BILINEAR),
    "shifted": _shift_image,
    "noisy": _add_noise,
    "partial": _occlude_lower_half,
}


def run_stress_tests(
    score_records: ScoreFunction,
    test: ScoreSet,
    threshold: float,
    *,
    sample_size: int,
    full_set_names: Sequence[str] = (),
    capture_perturbations: Mapping[str, Perturbation] | None = None,
) -> dict[str, StressResult]:
    """Score the test images under each perturbation.

    Args:
        score_records: Scores records under a perturbation.
        test: The unperturbed test scores.
        threshold: The decision threshold.
        sample_size: The size of the class-balanced sample that the other perturbations use. 0 skips them.
        full_set_names: The perturbations to apply to the whole test set.
        capture_perturbations: The result of `create_capture_perturbations`, for a part of the sample.

    Returns:
        The results by perturbation name. The unperturbed results precede those on the same images: "as_is"
        for the sample, "as_is_full" for the whole test set, and "as_is_capture" for the part of the sample.

    Raises:
        UserError: If `full_set_names` has an unknown name.
    """
    validate_perturbations(full_set_names)

    sample_names = [name for name in PERTURBATIONS if name not in full_set_names and sample_size > 0]
    sample = _draw_balanced_sample(test, sample_size)

    results = {}
    for control_name, control, names in (
        ("as_is", sample, sample_names),
        ("as_is_full", test, full_set_names),
    ):
        if names:
            results[control_name] = _compare_scores(control, control, threshold, COLLAPSE_MARGINS)
        for name in names:
            # The "partial" perturbation is checked only for FAR, because rejecting a half-occluded live
            # capture is correct.
            margins = {"far": COLLAPSE_MARGINS["far"]} if name == "partial" else COLLAPSE_MARGINS
            perturbed = score_records(control.records, PERTURBATIONS[name])
            results[name] = _compare_scores(control, perturbed, threshold, margins)

    if capture_perturbations and sample_size > 0:
        capture_sample_size = max(round(CAPTURE_SAMPLE_FRACTION * sample_size), MIN_CAPTURE_SAMPLE_SIZE)
        control = _draw_balanced_sample(test, min(capture_sample_size, sample_size))
        results["as_is_capture"] = _compare_scores(control, control, threshold, {})
        for name, perturbation in capture_perturbations.items():
            perturbed = score_records(control.records, perturbation)
            results[name] = _compare_scores(control, perturbed, threshold, CAPTURE_COLLAPSE_MARGINS)
    return results


def format_collapse_warnings(results: Mapping[str, StressResult]) -> list[str]:
    """Return one warning that names the first collapsed rate of each perturbation, or an empty list."""
    descriptions = []
    for perturbation_name, result in results.items():
        if result.collapses:
            rate_name, change = next(iter(result.collapses.items()))
            values = f"{change.before:.1%} before, {change.after:.1%} after"
            descriptions.append(f"{perturbation_name} ({rate_name.upper()} {values})")
    return [f"The detector collapses under stress: {', '.join(descriptions)}."] if descriptions else []


def validate_perturbations(names: Sequence[str]) -> None:
    """Raise `UserError` if a name is not in `PERTURBATIONS`."""
    for name in names:
        get_choice("report.stress_full", name, PERTURBATIONS)


def _draw_balanced_sample(test: ScoreSet, size: int) -> ScoreSet:
    """Draw `size` samples, class-balanced where possible. The result is independent of record order."""
    sorted_indices = sorted(range(len(test.records)), key=lambda index: test.records[index].path)
    shuffled_indices = np.random.default_rng(0).permutation(sorted_indices)
    live_mask = test.live_mask[shuffled_indices]
    rank_in_class = np.where(live_mask, live_mask.cumsum(), (~live_mask).cumsum())
    interleaved_indices = shuffled_indices[np.argsort(rank_in_class, kind="stable")]
    return test.select_indices(np.sort(interleaved_indices[:size]))


def _compare_scores(
    control: ScoreSet, perturbed: ScoreSet, threshold: float, margins: Mapping[str, float]
) -> StressResult:
    control_metrics = compute_metrics(control, threshold)
    metrics = compute_metrics(perturbed, threshold)
    is_changed = (control.scores >= threshold) != (perturbed.scores >= threshold)
    is_correct = control.assessed_mask & ((control.scores >= threshold) == control.live_mask)
    is_flipped = (is_changed & perturbed.assessed_mask)[is_correct]
    flipped_fraction = float(is_flipped.mean()) if is_flipped.size else None
    collapses = {}
    for name, margin in margins.items():
        before = 0.0 if name == "flipped" else control_metrics.get_rate(name)
        after = flipped_fraction if name == "flipped" else metrics.get_rate(name)
        if before is not None and after is not None and round(after - before, 9) >= margin:
            collapses[name] = RateChange(before, after)
    # A change between the verdicts "spoof" and "unassessed" also counts as a changed verdict.
    is_changed |= control.assessed_mask != perturbed.assessed_mask
    return StressResult(
        image_count=len(perturbed.records),
        unassessed_count=metrics.unassessed_count,
        changed_fraction=float(is_changed.mean()),
        collapses=collapses,
        eer=metrics.eer,
        far=metrics.far,
        frr=metrics.frr,
        hter=metrics.hter,
        apnrr=metrics.apnrr,
        bpnrr=metrics.bpnrr,
        flipped_fraction=flipped_fraction,
    )
