"""Silent-Face as it is usually deployed: OpenCV's YuNet, and both MiniFASNets in onnxruntime.

python -m benchmarks.peers.with_opencv LIST    prints a score for each path in the file LIST
"""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np


class CropSpec(NamedTuple):
    scale: float  # The ratio of the crop's side length to that of the face bounding box.
    size: int  # The side length of the output crop, in pixels.


CROP_SPEC_BY_MODEL_FILE = {"MiniFASNetV2.onnx": CropSpec(2.7, 80), "MiniFASNetV1SE.onnx": CropSpec(4.0, 80)}
YUNET_FILE = "face_detection_yunet_2023mar.onnx"
DETECTION_SIZE = 256
DETECTION_PADDING = 32


def get_weights_path(name):
    return str(Path(os.environ["LBPNET_WEIGHTS"], name))


class FaceCropper:
    def __init__(self):
        self._detector = cv2.FaceDetectorYN.create(get_weights_path(YUNET_FILE), "", (320, 256), 0.6)

    def crop_face(self, frame, crop_specs):
        """Return a square crop of the widest face for each `CropSpec`, or None if there is no face."""
        downscale = max(max(frame.shape[:2]) / DETECTION_SIZE, 1)
        resized = cv2.resize(frame, (0, 0), fx=1 / downscale, fy=1 / downscale, interpolation=cv2.INTER_AREA)
        padded = cv2.copyMakeBorder(resized, *[DETECTION_PADDING] * 4, cv2.BORDER_CONSTANT)
        self._detector.setInputSize((padded.shape[1], padded.shape[0]))
        _, faces = self._detector.detect(padded)
        if faces is None:
            return None
        box = faces[faces[:, 2].argmax()]
        center = (box[:2] + box[2:4] / 2 - DETECTION_PADDING) * downscale
        face_size = np.sqrt(box[2:4].prod()) * downscale

        def crop_square_region(spec):
            side = int(min(1.05 * spec.scale * face_size, *frame.shape[:2]))
            x, y = np.clip(center - side / 2, 0, np.array(frame.shape[1::-1]) - side).astype(int)
            return cv2.resize(frame[y : y + side, x : x + side], (spec.size, spec.size))

        return [crop_square_region(spec) for spec in crop_specs]


class SilentFace:
    def __init__(self):
        import onnxruntime

        options = onnxruntime.SessionOptions()
        # Disable spin-waiting, because onnxruntime's threads would compete with OpenCV for CPU cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._face_cropper = FaceCropper()
        self._sessions = [
            onnxruntime.InferenceSession(get_weights_path(name), options) for name in CROP_SPEC_BY_MODEL_FILE
        ]

    def score_frame(self, frame):
        """Return the mean live probability for a BGR frame, or None if it has no face."""
        crops = self._face_cropper.crop_face(frame, CROP_SPEC_BY_MODEL_FILE.values())
        if crops is None:
            return None
        logits = []
        for session, crop in zip(self._sessions, crops, strict=True):
            outputs = session.run(None, {session.get_inputs()[0].name: cv2.dnn.blobFromImage(crop)})
            logits.append(outputs[0][0])
        exponentials = np.exp(logits)
        return float((exponentials[:, 1] / exponentials.sum(axis=1)).mean())


def main():
    detector = SilentFace()
    for path in Path(sys.argv[1]).read_text().splitlines():
        print(path, detector.score_frame(cv2.imread(path)))


if __name__ == "__main__":
    main()
