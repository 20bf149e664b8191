import math

import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.errors import UserError
from lbpnet_jax.evaluation.robustness import (
    PERTURBATIONS,
    RateChange,
    format_collapse_warnings,
    run_stress_tests,
)
from tests.helpers.score_sets import create_score_set, create_score_set_from_records

pytestmark = pytest.mark.unit

RECORDS = create_score_set(np.zeros(20), a=np.zeros(80)).records
HORIZONTAL_GRADIENT = Image.fromarray(np.tile(np.arange(60, 180, 3, dtype=np.uint8), (40, 1)))


def compute_gradient_scores(records, perturbation=None):
    """Score an image as live if its right half is brighter than its left. Mirroring inverts the score."""
    scores = []
    for record in records:
        image = HORIZONTAL_GRADIENT if record.live else HORIZONTAL_GRADIENT.rotate(180)
        pixels = np.asarray(perturbation(image) if perturbation else image)
        scores.append(pixels[:, 20:].mean() > pixels[:, :20].mean())
    return create_score_set_from_records(records, scores)


@pytest.fixture(scope="module")
def stress_results():
    test = compute_gradient_scores(RECORDS)
    return run_stress_tests(compute_gradient_scores, test, 0.5, sample_size=10, full_set_names=("mirrored",))


@pytest.mark.parametrize("name", PERTURBATIONS)
@pytest.mark.parametrize("shape", [(33, 47), (33, 47, 3)])
def test_perturbation_changes_only_pixel_values(name, shape):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8))
    perturbed = PERTURBATIONS[name](image)
    assert (perturbed.size, perturbed.mode) == (image.size, image.mode)
    assert perturbed.tobytes() != image.tobytes()


def test_only_the_score_inverting_perturbation_is_flagged_as_collapsed(stress_results):
    assert [name for name, result in stress_results.items() if result.collapses] == ["mirrored"]


def test_only_full_set_perturbations_use_every_image(stress_results):
    counts = [stress_results[name].image_count for name in ("as_is", "jpeg", "as_is_full", "mirrored")]
    assert counts == [10, 10, 100, 100]


def test_changed_fraction_counts_flipped_verdicts(stress_results):
    assert (stress_results["mirrored"].changed_fraction, stress_results["darker"].changed_fraction) == (1, 0)


def test_collapse_warning_includes_control_and_perturbed_rates(stress_results):
    assert "mirrored (EER 0.0% before, 100.0% after)" in format_collapse_warnings(stress_results)[0]


@pytest.mark.parametrize(("size", "live_count", "image_count"), [(10, 5, 10), (60, 20, 60), (500, 20, 100)])
def test_balanced_sample_is_independent_of_record_order(size, live_count, image_count):
    samples = set()

    def capture_sampled_records(records, perturbation):
        samples.add(frozenset(records))
        return create_score_set_from_records(records, np.zeros(len(records)))

    for records in (RECORDS, RECORDS[::-1]):
        run_stress_tests(capture_sampled_records, compute_gradient_scores(records), 0.5, sample_size=size)
    (sample,) = samples
    assert sum(record.live for record in sample) == live_count
    assert len(sample) == image_count


def test_zero_sample_size_disables_stress_tests():
    test = compute_gradient_scores(RECORDS)
    assert run_stress_tests(compute_gradient_scores, test, 0.5, sample_size=0) == {}


def test_unknown_perturbation_error_lists_the_valid_names():
    test = compute_gradient_scores(RECORDS)
    with pytest.raises(UserError, match="mirrored"):
        run_stress_tests(compute_gradient_scores, test, 0.5, sample_size=0, full_set_names=("flipped",))


def test_bpnrr_increase_is_flagged_as_collapsed():
    test = create_score_set([0.9, 0.8], replay=[0.1])
    perturbed = create_score_set([math.nan, math.nan], replay=[0.1])
    stress_results = run_stress_tests(lambda *_: perturbed, test, 0.5, sample_size=3)
    assert stress_results["darker"].collapses == {"bpnrr": RateChange(0, 1)}


def score_with_refusals(records, perturbation=None):
    """Like `compute_gradient_scores`, but a perturbation that returns None makes every image unassessed."""
    if perturbation and perturbation(HORIZONTAL_GRADIENT) is None:
        return create_score_set_from_records(records, [math.nan] * len(records))
    return compute_gradient_scores(records, perturbation)


def test_capture_perturbation_collapses_on_flipped_verdicts_but_not_on_unassessed_images():
    perturbations = {"refused": lambda _: None, "inverted": PERTURBATIONS["mirrored"]}
    test = compute_gradient_scores(RECORDS)
    results = run_stress_tests(
        score_with_refusals, test, 0.5, sample_size=30, capture_perturbations=perturbations
    )
    assert (results["refused"].flipped_fraction, results["refused"].collapses) == (0, {})
    assert results["inverted"].collapses == {"flipped": RateChange(0, 1)}
    assert results["as_is_capture"].image_count == results["inverted"].image_count == 20
