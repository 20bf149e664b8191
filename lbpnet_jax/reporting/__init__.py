"""The HTML report, plots and comparison tables."""
