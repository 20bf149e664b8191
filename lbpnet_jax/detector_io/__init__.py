"""Detector loading and saving. This package imports `export` to cache ONNX graphs for CPU inference."""
