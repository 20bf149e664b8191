"""Equivalent workloads in PyTorch, Caffe and OpenCV. Modules that Caffe imports must run on Python 3.6."""
