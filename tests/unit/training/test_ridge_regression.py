import numpy as np
import pytest
from sklearn.linear_model import Ridge

from lbpnet_jax.training import ridge_regression

pytestmark = pytest.mark.unit


@pytest.mark.parametrize("is_last_feature_dropped", [False, True])
def test_streaming_solution_matches_scikit_learn(is_last_feature_dropped):
    rng = np.random.default_rng(0)
    features = rng.normal(100, rng.uniform(0.1, 2, 12), (42, 12))
    targets = np.sign(features[:, 0] - 100 + rng.normal(0, 0.5, 42))
    moments = ridge_regression.init_moments(12)
    for rows in np.split(np.column_stack([features, targets]).astype(np.float32), 6):
        moments = ridge_regression.update_moments(moments, rows)
    if is_last_feature_dropped:
        moments = ridge_regression.drop_feature(moments, -1)
        features = features[:, :-1]
    weights, bias = ridge_regression.solve_ridge(moments, penalty=0.3)

    standardized = features / (features.std(0) + ridge_regression.SCALE_FLOOR * features.std(0).mean())
    expected = Ridge(alpha=0.3 * len(features)).fit(standardized, targets).predict(standardized)
    np.testing.assert_allclose(features @ weights + bias, expected, atol=2e-4)
