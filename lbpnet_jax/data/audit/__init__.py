"""Checks for leakage, near-duplicates, shortcuts and distribution shift."""
