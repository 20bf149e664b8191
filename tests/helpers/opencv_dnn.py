"""Inference on an exported detector with OpenCV's dnn module."""

import cv2


def run_opencv_inference(path, inputs):
    """Return the scores of the ONNX file at `path` for `inputs`, which maps input names to batches."""
    network = cv2.dnn.readNetFromONNX(str(path))
    for name, views in inputs.items():
        network.setInput(views, name)
    return network.forward("score").ravel()
