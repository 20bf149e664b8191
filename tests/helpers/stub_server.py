"""An in-process server on loopback, with a stub network."""

import contextlib
import dataclasses
import queue
import socket
import threading
import time

import httpx
import numpy as np
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from lbpnet_jax.data.codecs.decode_limits import check_cancellation
from lbpnet_jax.data.preprocessing import Preprocessing
from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.models.outputs import Outputs
from lbpnet_jax.serving import ServerConfig, create_app
from lbpnet_jax.serving.listener import HttpServer
from tests.helpers.encoded_images import encode_image

TIMEOUT_SECONDS = 30
DEFAULT_CONFIG = ServerConfig(max_megabytes=2, max_queue=8, max_seconds=60, token="")


def create_image(brightness=200, size=(48, 48)):
    noise = np.random.default_rng(0).integers(0, 40, size[::-1], np.uint8)
    return Image.fromarray(noise + np.uint8(brightness))


PHOTO = encode_image(create_image())


class BrightnessBackend(InferenceBackend):
    """A stub backend whose live logit increases with the mean pixel value."""

    title = "stub"
    is_siamese = False
    view_names = ("image",)
    batch_size = 4

    def run(self, batches):
        for batch in batches:
            live_logits = batch["image"].mean(axis=(1, 2, 3)) / 64 - 2
            yield Outputs(np.stack([np.zeros_like(live_logits), live_logits], axis=1))


@dataclasses.dataclass(frozen=True, eq=False)
class BlockingDetector(Detector):
    """A detector that blocks its worker thread on any capture except PHOTO, until cancellation."""

    events: queue.Queue = dataclasses.field(default_factory=queue.Queue)

    def preprocess_capture(self, capture, perturbation=None):
        if capture == PHOTO:
            return super().preprocess_capture(capture, perturbation)
        self.events.put("started")
        try:
            wait_until(check_cancellation)
        finally:
            self.events.put("stopped")

    def wait_for_event(self):
        return self.events.get(timeout=TIMEOUT_SECONDS)


def create_detector(detector_class=Detector):
    return detector_class(BrightnessBackend(), Preprocessing(16))


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not predicate():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def create_client(port, prefix="", **options):
    # `verify=False` skips the slow loading of certificates, which plain HTTP does not use.
    url = f"http://127.0.0.1:{port}{prefix}"
    return httpx.Client(base_url=url, timeout=TIMEOUT_SECONDS, trust_env=False, verify=False, **options)


def read_metric(client, name, **labels):
    """Return the sum of the samples of /metrics that have this `name` and these `labels`."""
    families = text_string_to_metric_families(client.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples if sample.name == name]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@dataclasses.dataclass
class RunningServer:
    http_server: HttpServer
    thread: threading.Thread
    client: httpx.Client
    sockets: contextlib.ExitStack

    def post_capture(self, content):
        return self.client.post("/v1/predict", content=content)

    def open_connection(self, data=b""):
        address = ("127.0.0.1", self.client.base_url.port)
        connection = self.sockets.enter_context(socket.create_connection(address, TIMEOUT_SECONDS))
        connection.sendall(data)
        return connection

    def start_request(self, body, missing_byte_count=0):
        length = len(body) + missing_byte_count
        headers = b"POST /v1/predict HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n" % length
        return self.open_connection(headers + body)

    def count_requests(self):
        return len(self.http_server.server_state.tasks)


def run_server(detector, **config_overrides):
    return run_app(create_app(detector, dataclasses.replace(DEFAULT_CONFIG, **config_overrides)))


@contextlib.contextmanager
def run_app(app):
    http_server = HttpServer(app)
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    thread = threading.Thread(target=http_server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        wait_until(lambda: http_server.started)
        with (
            create_client(port) as client,
            contextlib.ExitStack() as sockets,
        ):
            yield RunningServer(http_server, thread, client, sockets)
    finally:
        http_server.should_exit = True
        thread.join(TIMEOUT_SECONDS)
