"""Run exported graphs in OpenCV's dnn and in onnxruntime-web, and compare their scores with onnxruntime's.

npm install --prefix /tmp/web onnxruntime-web
python -m tests.manual.runtimes.check /tmp/web detector.onnx...
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from lbpnet_jax.system.onnx_sessions import import_onnxruntime
from tests.helpers.opencv_dnn import run_opencv_inference


def run_onnxruntime_web_inference(npm_prefix, path, inputs):
    tensors = {
        name: {"pixels": views.ravel().tolist(), "shape": views.shape} for name, views in inputs.items()
    }
    with tempfile.NamedTemporaryFile("w") as file:
        json.dump(tensors, file)
        file.flush()
        command = ["node", Path(__file__).with_name("web.mjs"), Path(npm_prefix).resolve(), path, file.name]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare_runtimes(npm_prefix, path):
    session = import_onnxruntime().InferenceSession(path)
    generator = np.random.default_rng(0)
    inputs = {
        tensor.name: generator.integers(100, 140, (2, *tensor.shape[1:]), np.uint8)
        for tensor in session.get_inputs()
    }
    (expected,) = session.run(None, inputs)
    for actual in (
        run_onnxruntime_web_inference(npm_prefix, path, inputs),
        run_opencv_inference(path, inputs),
    ):
        np.testing.assert_allclose(actual, expected, rtol=5e-3, atol=1e-30)
    print(f"{path}: OpenCV {cv2.__version__} and onnxruntime-web both give {expected}")


if __name__ == "__main__":
    for model_path in sys.argv[2:]:
        compare_runtimes(sys.argv[1], model_path)
