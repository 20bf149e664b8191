"""Metrics, thresholds, confidence intervals and robustness tests, computed from scores."""
