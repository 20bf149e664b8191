"""Conversion of JAX programs to ONNX, and int8 quantization."""
