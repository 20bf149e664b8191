"""Benchmark and synthetic data sets, and their TFDS builders."""
