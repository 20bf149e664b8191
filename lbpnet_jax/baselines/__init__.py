"""SVM baselines on LBP histograms."""
