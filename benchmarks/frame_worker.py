"""A worker process that scores frames one at a time, with the protocol of `benchmarks.worker`.

    python -m benchmarks.frame_worker CONTENDER DETECTOR LIST

DETECTOR is a detector's name or path, or the loopback port of a running server. LIST has a path on each line.
"""

import http.client
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.tasks import create_task
from benchmarks.worker import serve_tasks


def create_http_scorer(port):
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def post_frame(content):
        connection.request("POST", "/v1/predict", content)
        response = connection.getresponse()
        body = response.read()
        if response.status != 200 or not body:
            raise RuntimeError(f"/v1/predict returned status {response.status} and {len(body)} bytes.")

    return post_frame


def create_scorer(contender, detector):
    """Return a function that scores one frame. The peers' functions accept only decoded frames."""
    if detector.isdecimal():
        return create_http_scorer(int(detector))
    if contender == "opencv":
        from benchmarks.peers.with_opencv import SilentFace

        return SilentFace().score_frame
    if contender == "eager":
        from benchmarks.peers.linear_probes import FeatureExtractor

        return FeatureExtractor("face", {"blocks": 12}, 224).score_frame
    import lbpnet_jax

    return lbpnet_jax.load(detector).predict


def create_task_factories(contender, detector, paths):
    """Return the factory of the task "frames", whose every iteration scores all of `paths`."""
    score_frame = create_scorer(contender, detector)

    def create_frame_task(is_encoded):
        contents = [path.read_bytes() for path in paths]
        if contender == "ours":
            inputs = contents if is_encoded else [np.asarray(Image.open(path)) for path in paths]
            return create_task(lambda: list(map(score_frame, inputs)))
        import cv2

        def decode_frame(content):
            return cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)

        frames = list(map(decode_frame, contents))
        return create_task(
            lambda: list(map(score_frame, map(decode_frame, contents) if is_encoded else frames))
        )

    return {"frames": create_frame_task}


def main():
    contender, detector, list_path = sys.argv[1:]
    paths = [Path(line) for line in Path(list_path).read_text().splitlines()]
    serve_tasks(lambda: create_task_factories(contender, detector, paths))


if __name__ == "__main__":
    main()
