"""Monte Carlo checks of the confidence intervals and the paired test, on the benchmarks' simulations."""

import pytest

from benchmarks.coverage import POPULATIONS, measure_coverage
from benchmarks.false_alarms import measure_rejection_rates

pytestmark = pytest.mark.integration


def test_false_positive_rate_is_low_for_equal_detectors():
    assert max(measure_rejection_rates(8, 60, 30, uneven=True)) <= 0.1


def test_power_is_high_for_unequal_detectors():
    assert min(measure_rejection_rates(40, 10, 30, effect_size=1.0)) >= 0.9


def test_coverage_exceeds_the_percentile_bootstrap_with_rare_errors():
    result = measure_coverage(POPULATIONS["5% of subjects always fail"], 8, 40, 100)
    assert min(result.coverage.values()) >= 0.95
    assert result.percentile_coverage < 0.6
