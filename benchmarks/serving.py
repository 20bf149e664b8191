"""Load-tests `lbpnet serve`: checks each response against `predict`, and reports latency and memory.

python -m benchmarks.serving DETECTOR PHOTOS [--seconds=300] [--clients=24] [--photos-only]

Beside the clients that send photos, others send invalid files, slow clips and hostile GIFs, or hold idle
connections. It needs Linux and the development install, and exits with 1 if any outcome is not correct.
"""

import argparse
import collections
import functools
import io
import re
import resource
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import lbpnet_jax
from benchmarks import serving_clients
from benchmarks.server_readiness import wait_until_ready
from benchmarks.serving_clients import CORRECT, RequestCase, run_scoring_client
from lbpnet_jax.data.codecs.decode_limits import decoding_scope
from lbpnet_jax.data.images import read_image
from lbpnet_jax.inference.captures import find_captures
from lbpnet_jax.serving import ServerConfig
from lbpnet_jax.serving.scheduling import create_decode_limits
from tests.helpers.clips import encode_clip, encode_sparse_gif

MEMORY_INTERVAL_COUNT = 10
MEMORY_SAMPLE_SECONDS = 0.2
DESCRIPTOR_LIMIT = 4096
# With 2 cores, 5 clients and 2 clip workers, queueing latency can approach the default 30-second timeout.
MAX_SECONDS = 60


def create_invalid_bodies(valid_body):
    blank_png = io.BytesIO()
    Image.new("L", (300, 300)).save(blank_png, "PNG")
    noise = np.random.default_rng(0).bytes(50_000)
    truncated_body = valid_body[: len(valid_body) // 2]
    corrupt_mp4 = b"\0\0\0\x18ftypisom" + noise
    return [b"", noise, truncated_body, blank_png.getvalue(), corrupt_mp4, b"photo.jpg"]


def create_slow_clip(photo):
    """Return 10 seconds of H.264 that pan slowly over `photo`."""
    image = read_image(photo).resize((960, 720))
    frames = [image.rotate(0, translate=(index // 10, 0)) for index in range(250)]
    return encode_clip(frames, x264_options="me=dia:subme=0:ref=1")


def create_adversarial_gifs():
    """Return tiny GIFs of 1,800 frames of 4K, of a canvas that grows, and of 100 frames within the limits."""
    return [
        encode_sparse_gif((3840, 2160), [(index, 0) for index in range(1800)]),
        encode_sparse_gif((64, 64), [(0, 0), (9000, 9000), (1, 1)]),
        encode_sparse_gif((1920, 1080), [(index, 0) for index in range(100)]),
    ]


def create_request_cases(detector, bodies):
    """Pair each body with its prediction under the server's default limits."""
    with decoding_scope(create_decode_limits(ServerConfig())):
        return [RequestCase(body, detector.predict(body)[0]._asdict()) for body in bodies]


def create_clients(detector, photos, photo_client_count, is_photos_only):
    """Return the clients by group name. Each is a function of the port and the deadline."""

    def create_group(cases, client_count, **options):
        return [
            functools.partial(run_scoring_client, cases=cases, seed=seed, **options)
            for seed in range(client_count)
        ]

    photo_cases = create_request_cases(detector, photos)
    clients = {"photos": create_group(photo_cases, photo_client_count)}
    if is_photos_only:
        return clients
    # Select a photo with no `reason_code`, because unassessed frames skip network inference.
    assessed_photo = next(case.body for case in photo_cases if not case.expected_prediction["reason_code"])
    clip_cases = create_request_cases(detector, [create_slow_clip(assessed_photo)])
    largest_gif = encode_sparse_gif((1920, 1080), [(index, 0) for index in range(480)])
    return clients | {
        "invalid files": create_group(create_request_cases(detector, create_invalid_bodies(photos[0])), 2),
        "clips": create_group(clip_cases, 2),
        "slowly uploaded clips": create_group(clip_cases, 1, upload_seconds=10),
        "hostile GIFs": create_group(create_request_cases(detector, create_adversarial_gifs()), 2),
        "abandoned GIFs": [functools.partial(serving_clients.run_abandoning_client, body=largest_gif)],
        "idle connections": [serving_clients.run_idle_client],
        "health checks": [serving_clients.run_health_client],
    }


def sample_rss_megabytes(process, deadline):
    samples = []
    while time.monotonic() < deadline:
        status = Path(f"/proc/{process.pid}/status").read_text()
        samples.append(int(re.search(r"VmRSS:\s+(\d+)", status)[1]) * 1024 / 1e6)
        time.sleep(MEMORY_SAMPLE_SECONDS)
    return samples


def run_load(server, port, clients, seconds):
    """Return each group's results, and samples of the server's memory."""
    deadline = time.monotonic() + seconds
    with ThreadPoolExecutor(sum(map(len, clients.values()))) as executor:
        futures = {
            name: [executor.submit(client, port, deadline) for client in group]
            for name, group in clients.items()
        }
        rss_samples = sample_rss_megabytes(server, deadline)
    results = {name: [row for future in group for row in future.result()] for name, group in futures.items()}
    return results, rss_samples


def print_results(results, seconds):
    print(f"{'Clients':24}{'Per second':>12}{'Median ms':>12}{'p99 ms':>10}  Outcomes")
    for name, rows in results.items():
        if rows:
            median, p99 = 1000 * np.quantile([row.seconds for row in rows], (0.5, 0.99))
            outcomes = dict(collections.Counter(row.outcome for row in rows))
            print(f"{name:24}{len(rows) / seconds:12.1f}{median:12.0f}{p99:10.0f}  {outcomes}")


def print_memory(rss_samples):
    intervals = np.array_split(rss_samples, MEMORY_INTERVAL_COUNT)
    print(f"Median RSS in each tenth, in MB: {[round(np.median(samples)) for samples in intervals]}")
    print(f"Peak RSS in each tenth, in MB:   {[round(samples.max()) for samples in intervals]}")


def print_server_counts(port):
    families = text_string_to_metric_families(serving_clients.fetch_text(port, "/metrics"))
    counts = {
        sample.labels["status"]: int(sample.value)
        for family in families
        for sample in family.samples
        if sample.name == "lbpnet_requests_total" and sample.labels["route"] == "/v1/predict"
    }
    print(f"/v1/predict by status, from /metrics (499 is abandoned): {counts}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("detector")
    parser.add_argument("photos", type=Path)
    parser.add_argument("--seconds", type=float, default=300)
    parser.add_argument("--clients", type=int, default=24, help="the number of clients that send photos")
    parser.add_argument("--photos-only", action="store_true", help="omit the other clients")
    parser.add_argument("--max-seconds", default=MAX_SECONDS, help="passed to the server")
    arguments = parser.parse_args()
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (DESCRIPTOR_LIMIT, hard_limit))
    photos = [path.read_bytes() for path in find_captures(arguments.photos)]
    detector = lbpnet_jax.load(arguments.detector)
    clients = create_clients(detector, photos, arguments.clients, arguments.photos_only)

    command = [sys.executable, "-m", "lbpnet_jax.main", "serve", arguments.detector, "--port=0"]
    command.append(f"--max-seconds={arguments.max_seconds}")
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = wait_until_ready(server)
            threading.Thread(target=sys.stderr.writelines, args=(server.stderr,), daemon=True).start()
            results, rss_samples = run_load(server, port, clients, arguments.seconds)
            print_results(results, arguments.seconds)
            print_memory(rss_samples)
            print_server_counts(port)
        finally:
            server.terminate()
            server.wait()
    return any(row.outcome != CORRECT for rows in results.values() for row in rows)


if __name__ == "__main__":
    sys.exit(main())
