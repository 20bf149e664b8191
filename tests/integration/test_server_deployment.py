"""The examples of docs/operations.md: a mounted application, gunicorn and nginx, all on loopback."""

import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from fastapi import FastAPI

import lbpnet_jax
from lbpnet_jax.serving import create_app
from tests.helpers.encoded_images import encode_image
from tests.helpers.paths import REPOSITORY_ROOT
from tests.helpers.small_runs import generate_texture
from tests.helpers.stub_server import (
    PHOTO,
    TIMEOUT_SECONDS,
    create_client,
    create_detector,
    create_image,
    read_metric,
    run_app,
    run_server,
    wait_until,
)

pytestmark = pytest.mark.integration

DOC_PAGE = (REPOSITORY_ROOT / "docs/operations.md").read_text()
LARGE_PHOTO = encode_image(create_image(size=(1200, 1000)), "BMP")  # Exceeds nginx's 1 MB body limit.
# Wraps `service.app`: disables `import jax`, and sets the `Worker` response header to the worker's PID.
SERVICE_WRAPPER = """
import os, sys
sys.modules["jax"] = None
from service import app
from lbpnet_jax.serving.metrics import ServerMetrics

@app.middleware("http")
async def add_worker_header(request, call_next):
    response = await call_next(request)
    response.headers["Worker"] = str(os.getpid())
    return response

@app.post("/enqueue")
async def increment_queue_length():
    ServerMetrics("pending").queue_length.inc()
"""
NGINX_CONFIG = """
daemon off;
master_process off;
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp;
    proxy_temp_path temp;
    fastcgi_temp_path temp;
    uwsgi_temp_path temp;
    scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port};
        {snippet}
        location /buffered/ {{
            proxy_pass http://127.0.0.1:8000/;
            client_max_body_size 32m;
        }}
    }}
}}
"""


def extract_code_block(language):
    return re.search(rf"```{language}\n(.*?)```", DOC_PAGE, re.DOTALL)[1]


@contextlib.contextmanager
def run_process(command, **options):
    """Yield a process, and assert that it exits with status 0 after SIGTERM."""
    with subprocess.Popen(command, start_new_session=True, **options) as process:
        try:
            yield process
            process.terminate()
            assert process.wait(TIMEOUT_SECONDS) == 0
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture(scope="module")
def mounted_server():
    host_app = FastAPI()
    for name in ("first", "second"):
        detector = create_detector()
        detector.backend.title = name
        host_app.mount(f"/{name}", create_app(detector))
    with run_app(host_app) as server:
        yield server


def test_mounted_apps_have_separate_series_without_prefix(mounted_server):
    assert mounted_server.client.post("/first/v1/predict", content=PHOTO).json()["verdict"] == "live"
    with create_client(mounted_server.client.base_url.port, "/second") as client:
        assert read_metric(client, "lbpnet_requests_total", detector="first", route="/v1/predict") == 1
        assert read_metric(client, "lbpnet_requests_total", detector="second", route="/v1/predict") == 0


def test_mounted_app_is_ready_without_lifespan(mounted_server):
    assert mounted_server.client.get("/first/healthz").status_code == 200


def test_mounted_app_reports_unknown_route_as_other(mounted_server):
    with create_client(mounted_server.client.base_url.port, "/first") as client:
        assert client.get("/missing").status_code == 404
        assert read_metric(client, "lbpnet_requests_total", detector="first", route="other") == 1


def test_app_factory_loads_detector_from_path(exported_detector):
    with run_app(create_app(exported_detector)) as server:
        assert (
            server.client.get("/healthz").json()["detector"]
            == lbpnet_jax.load(exported_detector).backend.title
        )


@pytest.fixture(scope="module", params=[True, False], ids=["preloaded", "not preloaded"])
def gunicorn_directory_and_client(request, exported_detector, tmp_path_factory):
    directory = tmp_path_factory.mktemp("gunicorn")
    shutil.copy(exported_detector, directory / "detector.onnx")
    (directory / "service.py").write_text(extract_code_block("python"))
    (directory / "wrapper.py").write_text(SERVICE_WRAPPER)
    environment = os.environ | {
        "PROMETHEUS_MULTIPROC_DIR": str(tmp_path_factory.mktemp("metrics")),
        "LBPNET_THREADS": "2",  # Creates an onnxruntime thread pool, which forked workers do not inherit.
    }
    flags = re.search(r"gunicorn service:app (.*) --preload", DOC_PAGE)[1].split()
    flags += ["--preload"] if request.param else []
    with socket.create_server(("127.0.0.1", 0)) as listener, (directory / "log").open("w") as log:
        command = [sys.executable, "-m", "gunicorn", "wrapper:app", f"--bind=fd://{listener.fileno()}"]
        command += ["--no-control-socket", "--timeout=120", *flags]
        options = {"cwd": directory, "env": environment, "stderr": log, "pass_fds": [listener.fileno()]}
        # `Connection: close` disables keep-alive, so requests are distributed across workers.
        client = create_client(listener.getsockname()[1], "/liveness", headers={"Connection": "close"})
        with run_process(command, **options), client:
            wait_until(lambda: (directory / "log").read_text().count("startup complete") == 2)
            yield directory, client


@contextlib.contextmanager
def suspend_process(process_id):
    os.kill(process_id, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process_id, signal.SIGCONT)


def test_gunicorn_workers_score_and_share_metrics(gunicorn_directory_and_client, exported_detector):
    directory, client = gunicorn_directory_and_client
    photo = encode_image(generate_texture(0, live=True))
    first_response = client.post("/v1/predict", content=photo)
    wait_until(lambda: first_response.headers["Request-Id"] in (directory / "log").read_text())
    with suspend_process(int(first_response.headers["Worker"])):
        second_response = client.post("/v1/predict", content=photo)
        assert client.get("/healthz").status_code == 200
        assert read_metric(client, "lbpnet_verdicts_total", verdict="live") == 2
        assert read_metric(client, "lbpnet_request_duration_seconds_count", route="/v1/predict") == 2
    (expected,) = lbpnet_jax.load(exported_detector).predict(photo)
    assert second_response.headers["Worker"] != first_response.headers["Worker"]
    assert first_response.json() == second_response.json() == expected._asdict()


@pytest.mark.parametrize("gunicorn_directory_and_client", [True], ids=["preloaded"], indirect=True)
def test_killed_gunicorn_worker_is_excluded_from_queue_length(gunicorn_directory_and_client):
    directory, client = gunicorn_directory_and_client
    worker_id = int(client.post(client.base_url.join("/enqueue")).headers["Worker"])
    assert read_metric(client, "lbpnet_queue_length") == 1
    os.kill(worker_id, signal.SIGKILL)
    wait_until(lambda: (directory / "log").read_text().count("startup complete") == 3)
    assert read_metric(client, "lbpnet_queue_length") == 0


@pytest.fixture(scope="module")
def nginx_directory_and_client(tmp_path_factory):
    executable = shutil.which("nginx")
    if not executable:
        pytest.skip("nginx is not on the PATH")
    directory = tmp_path_factory.mktemp("nginx")
    with run_server(create_detector()) as server:
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
        config = NGINX_CONFIG.format(port=port, snippet=extract_code_block("nginx"))
        config = config.replace("127.0.0.1:8000", f"127.0.0.1:{server.client.base_url.port}")
        (directory / "nginx.conf").write_text(config)
        command = [executable, "-p", directory, "-c", "nginx.conf", "-e", "stderr"]
        with run_process(command), create_client(port) as client:
            wait_until((directory / "nginx.pid").exists)  # nginx writes nginx.pid after binding `port`.
            yield directory, client


@pytest.mark.parametrize("is_chunked", [False, True], ids=["content length", "chunked"])
@pytest.mark.parametrize(("prefix", "is_file_expected"), [("/liveness", False), ("/buffered", True)])
def test_nginx_creates_temporary_file_only_without_snippet(
    nginx_directory_and_client, prefix, is_file_expected, is_chunked
):
    directory, client = nginx_directory_and_client
    # nginx unlinks temporary files immediately, so detect them by the `st_mtime` of the "temp" directory.
    os.utime(directory / "temp", (0, 0))
    response = client.post(f"{prefix}/v1/predict", content=iter([LARGE_PHOTO]) if is_chunked else LARGE_PHOTO)
    assert response.json()["verdict"] == "live"
    assert ((directory / "temp").stat().st_mtime != 0) == is_file_expected


def test_nginx_forwards_error_response_during_upload(nginx_directory_and_client):
    _, client = nginx_directory_and_client
    response = client.post("/liveness/v1/predict", content=bytes(30_000_000))
    assert response.status_code == 413
    assert response.json()["reason_code"] == "too_large"


def test_nginx_snippet_blocks_metrics_endpoint(nginx_directory_and_client):
    _, client = nginx_directory_and_client
    assert client.get("/liveness/metrics").status_code == 404
