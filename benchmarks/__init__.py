"""Benchmarks against PyTorch and Caffe. docs/speed.md gives the method and the results."""

import os

# Disable telemetry here, because the peers import onnxruntime without importing lbpnet_jax.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
