"""Compares the JAX metrics with the NumPy ones that reports use."""

import jax
import numpy as np
import pytest

from lbpnet_jax.data.records import Record
from lbpnet_jax.evaluation.metrics import compute_metrics
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.ops.metrics import compute_auc, compute_eer, compute_error_rates

pytestmark = pytest.mark.unit

SAMPLE_COUNT = 12
THRESHOLD = 0.5


def compute_all_rates(scores, live, attack_types):
    rates = compute_error_rates(scores, live, THRESHOLD, attack_types)._asdict()
    return rates | {"eer": compute_eer(scores, live), "auc": compute_auc(scores, live)}


def compute_expected_metrics(scores, live, attack_types):
    records = [
        Record(str(index), bool(live[index]), attack_type="" if live[index] else str(attack_types[index]))
        for index in range(SAMPLE_COUNT)
    ]
    return compute_metrics(ScoreSet(records, scores.astype(float)), THRESHOLD)


def test_vmapped_rates_match_the_reported_metrics():
    """The cases include tied scores, scores at the threshold, NaN scores and absent classes."""
    rng = np.random.default_rng(0)
    shape = (300, SAMPLE_COUNT)
    scores = rng.integers(0, 9, shape).astype(np.float32) / 8
    scores[rng.random(shape) < rng.random((len(scores), 1)) ** 4] = np.nan
    live = rng.random(shape) < rng.random((len(scores), 1))
    attack_types = rng.choice([-1, 7, 500], shape)

    actual = jax.jit(jax.vmap(compute_all_rates))(scores, live, attack_types)
    expected = list(map(compute_expected_metrics, scores, live, attack_types, strict=True))
    for name, rates in actual.items():
        expected_rates = np.array([metrics.get_rate(name) for metrics in expected], float)
        assert 0 < np.isnan(expected_rates).sum() < len(scores) / 2
        np.testing.assert_allclose(rates, expected_rates, atol=1e-6, err_msg=name)
