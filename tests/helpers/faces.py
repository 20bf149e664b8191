"""Synthetic face data sets, and stubs for the pretrained face networks."""

import contextlib
from unittest import mock

import jax
import numpy as np
import pytest
from PIL import Image

from lbpnet_jax.models.spec import ModelSpec
from tests.helpers.drawings import draw_portrait

SMALL_FACE_OVERRIDES = {
    "data.size": 56,
    "model.options.blocks": 1,
    "model.weights": "random",
    "report.stress_sample": 0,
}
# Landmark coordinates (eyes, nose, mouth corners), relative to the bounding box's center and size.
LANDMARK_OFFSETS = np.array([(-0.23, -0.12), (0.23, -0.12), (0, 0.05), (-0.2, 0.23), (0.2, 0.23)])


def write_frames(directory, count, labels, mode="RGB", by_subject=False, seed=0):
    """Write `count` frames that cycle through `labels`. Spoofs have a low contrast.

    With `by_subject`, every four consecutive frames share a subject directory.
    """
    rng = np.random.default_rng(seed)
    for index in range(count):
        label = labels[index % len(labels)]
        x, y = rng.integers(90, 115, 2).tolist()
        pixels = draw_portrait((240, 200), [(x, y, 120 + 15 * seed)]) + rng.normal(0, 6, (200, 240, 1))
        frame = Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
        if label != "live":
            frame = frame.point(lambda level: 110 + level // 2)
        subject_directory = directory / label / (f"p{index // 4}" if by_subject else "")
        subject_directory.mkdir(parents=True, exist_ok=True)
        frame.convert(mode).save(subject_directory / f"{index}.png")
    return directory


def load_random_silent_face(logit_scale=1.0):
    """A stub for `load_silent_face`. NumPy avoids compiling JAX's initializer, which takes seconds."""
    rng = np.random.default_rng(0)

    def initialize_leaf(path, leaf):
        if path[-1].key != "kernel":
            return np.full(leaf.shape, 0.25 if path[-1].key == "slope" else 0, np.float32)
        fan_in = np.prod(leaf.shape[:-1])
        gain = logit_scale if path[-2].key == "classes" else 1
        return rng.normal(0, gain * fan_in**-0.5, leaf.shape).astype(np.float32)

    params = jax.tree.map_with_path(initialize_leaf, ModelSpec("silent_face").compute_param_shapes(80, 3))
    return {view: params[view] for view in ("near", "wide")}, [{"name": "random weights"}]


class StubYuNetSession:
    """Encodes given candidates in YuNet's output format.

    Attributes:
        candidates: Tuples of (stride, confidence, center x, center y, width, height), in the pixels of the
            network's input without its 32 pixels of padding.
        inputs: The input of each call.
    """

    def __init__(self, candidates):
        self.candidates = candidates
        self.inputs = []

    def run(self, output_names, inputs):
        self.inputs.append(inputs["input"])
        _, _, input_height, input_width = inputs["input"].shape
        outputs = {}
        for stride in (8, 16, 32):
            cell_count = (input_height // stride) * (input_width // stride)
            for head, channel_count in (("cls", 1), ("obj", 1), ("bbox", 4), ("kps", 10)):
                outputs[f"{head}_{stride}"] = np.zeros((1, cell_count, channel_count), np.float32)
        for stride, confidence, x, y, width, height in self.candidates:
            column, x_offset = divmod((x + 32) / stride, 1)
            row, y_offset = divmod((y + 32) / stride, 1)
            cell_index = int(row * (input_width // stride) + column)
            outputs[f"cls_{stride}"][0, cell_index] = confidence**2
            outputs[f"obj_{stride}"][0, cell_index] = 1
            log_sizes = np.log([width / stride, height / stride])
            outputs[f"bbox_{stride}"][0, cell_index] = (x_offset, y_offset, *log_sizes)
            landmark_offsets = LANDMARK_OFFSETS * (width, height) / stride + (x_offset, y_offset)
            outputs[f"kps_{stride}"][0, cell_index] = landmark_offsets.ravel()
        return [outputs[name] for name in output_names]


@contextlib.contextmanager
def stub_face_networks(candidates):
    """Replace YuNet with `StubYuNetSession(candidates)`, and Silent-Face's weights with random values."""
    session = StubYuNetSession(candidates)
    weight_file = mock.Mock(provenance={"name": "random weights"})
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_PLATFORMS", "cpu")
        patch.setattr("lbpnet_jax.face.yunet._get_session", lambda *_: session)
        patch.setattr("lbpnet_jax.face.pretrained.fetch_weights", lambda _: weight_file)
        for module in ("pretrained", "yunet_weights"):
            patch.setattr(
                f"lbpnet_jax.face.{module}.fetch_yunet_weights", lambda: ("stub", {"name": "stub YuNet"})
            )
        for module in ("recipe", "silent_face_weights"):
            patch.setattr(f"lbpnet_jax.face.{module}.load_silent_face", load_random_silent_face)
        yield
