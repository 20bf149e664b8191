"""The demo page in Chromium at phone width, mounted under a prefix, with a stub network and a fake camera."""

import dataclasses
import io
import json
import urllib.request

import av
import numpy as np
import pytest
from fastapi import FastAPI
from PIL import ExifTags, Image
from playwright.sync_api import expect

from lbpnet_jax.errors import NEXT_STEPS, ReasonCode
from lbpnet_jax.serving import create_app
from tests.helpers.browsers import PHONE_VIEWPORT, launch_chromium
from tests.helpers.clips import encode_clip, encode_packets, mux_packets
from tests.helpers.encoded_images import encode_image
from tests.helpers.stub_server import (
    DEFAULT_CONFIG,
    PHOTO,
    TIMEOUT_SECONDS,
    create_detector,
    create_image,
    run_app,
)

pytestmark = pytest.mark.integration

TOKEN = "s\N{LATIN SMALL LETTER E WITH ACUTE}cret"
PREDICT_URL = "**/v1/predict"
# Wraps `getUserMedia` to await `cameraGate` and append each stream to `streams`. Stubs `AbortSignal.timeout`
# with a signal that `expireTimeout()` aborts.
INSTRUMENTATION_SCRIPT = """
window.streams = [];
const getUserMedia = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
navigator.mediaDevices.getUserMedia = async constraints => {
  await window.cameraGate;
  const stream = await getUserMedia(constraints);
  streams.push(stream);
  return stream;
};
AbortSignal.timeout = () => {
  const controller = new AbortController();
  window.expireTimeout = () => controller.abort();
  return controller.signal;
};
"""


@pytest.fixture(scope="module")
def base_url():
    detector = dataclasses.replace(create_detector(), threshold=0.6)
    host_app = FastAPI()
    host_app.mount("/open", create_app(detector, DEFAULT_CONFIG))
    host_app.mount("/protected", create_app(detector, dataclasses.replace(DEFAULT_CONFIG, token=TOKEN)))
    with run_app(host_app) as server:
        yield str(server.client.base_url)


@pytest.fixture(scope="module")
def shared_page(tmp_path_factory):
    """One tab for all tests, because starting a renderer is slow. Its camera shows spoof frames."""
    camera_path = tmp_path_factory.mktemp("camera") / "camera.mjpeg"
    camera_path.write_bytes(encode_image(create_image(20, (160, 120)).convert("RGB"), "JPEG"))
    flags = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-video-capture={camera_path}",
    ]
    expect.set_options(timeout=1000 * TIMEOUT_SECONDS)
    with launch_chromium(*flags) as browser, browser.new_page(viewport=PHONE_VIEWPORT) as page:
        page.add_init_script(INSTRUMENTATION_SCRIPT)
        yield page


@pytest.fixture
def page(shared_page, base_url):
    """A freshly loaded page. Teardown checks for script errors, overflow and cross-origin requests."""
    shared_page.goto(f"{base_url}/open")
    yield shared_page
    shared_page.unroute_all(behavior="ignoreErrors")
    assert shared_page.page_errors() == []
    assert shared_page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]
    urls = [request.url.removeprefix("blob:") for request in shared_page.requests()]
    assert all(url.startswith((base_url, "data:")) for url in urls)


def select_file(page, content, mime_type="image/png"):
    page.set_input_files("#file", {"name": "capture", "mimeType": mime_type, "buffer": content})


def click_camera_button(page):
    page.dispatch_event("#camera", "click")


def wait_for_result(page, verdict, reason=""):
    expect(page.locator("#verdict")).to_have_text(verdict)
    expect(page.locator("#reason")).to_contain_text(reason)


def read_displayed_frame(page):
    with urllib.request.urlopen(page.get_attribute("#frame", "src")) as data_uri:
        return np.asarray(Image.open(data_uri).convert("L"))


def stub_prediction(page, **fields):
    page.route(PREDICT_URL, lambda route: route.fulfill(json=fields))


def stall_predict_requests(page):
    page.route(PREDICT_URL, lambda route: None)


def test_threshold_is_displayed(page):
    assert "Threshold 0.6." in page.inner_text("#threshold")


def test_score_does_not_round_across_threshold(page):
    stub_prediction(page, verdict="spoof", score=0.59996)
    select_file(page, PHOTO)
    wait_for_result(page, "Spoof", "Score 0.59996.")


def test_box_covers_scored_region_of_downscaled_photo(page):
    select_file(page, encode_image(create_image(size=(1200, 600))))
    wait_for_result(page, "Live", "Score")
    assert page.locator("#box").bounding_box() == page.locator("#frame").bounding_box() is not None


def test_unreadable_file_displays_cause_and_remediation(page):
    select_file(page, b"junk", "video/mp4")
    wait_for_result(page, "Unassessed", "Unreadable")
    assert page.inner_text("#next-step") == NEXT_STEPS[ReasonCode.UNREADABLE]


def test_every_reason_code_has_remediation_message(page):
    script = """codes => codes.map(reason_code => {
      showPrediction({verdict: "unassessed", reason: "cause", reason_code});
      return document.getElementById("next-step").innerText;
    })"""
    codes = [code for code in ReasonCode if code is not ReasonCode.NONE]
    next_steps = page.evaluate(script, codes)
    assert all(next_steps)
    assert next_steps == [NEXT_STEPS[code] for code in codes]


def test_remediation_in_reason_is_displayed_once(page):
    next_step = NEXT_STEPS[ReasonCode.BLURRED]
    stub_prediction(page, verdict="unassessed", reason=f"blurred. {next_step}", reason_code="blurred")
    select_file(page, PHOTO)
    wait_for_result(page, "Unassessed", "Blurred.")
    assert page.inner_text("#result").count(next_step) == 1


def test_oversized_file_displays_size_and_limit(page, tmp_path):
    (tmp_path / "large.png").write_bytes(bytes(2_500_000))
    page.set_input_files("#file", tmp_path / "large.png")
    wait_for_result(page, "Refused", "2.5 MB, over the limit of 2 MB")
    assert page.inner_text("#next-step") == NEXT_STEPS[ReasonCode.TOO_LARGE]


@pytest.mark.parametrize(
    ("status", "body", "verdict", "reason"),
    [
        (413, "<html>", "Refused", "proxy's size limit"),
        (502, "<html>", "Server error", "status 502"),
        (429, json.dumps({"detail": "The queue is full.", "reason_code": ""}), "Refused", "queue is full"),
    ],
)
def test_error_response_displays_error_message(page, status, body, verdict, reason):
    page.route(PREDICT_URL, lambda route: route.fulfill(status=status, body=body))
    select_file(page, PHOTO)
    wait_for_result(page, verdict, reason)


def test_network_failure_displays_error_message(page):
    page.route(PREDICT_URL, lambda route: route.abort())
    select_file(page, PHOTO)
    wait_for_result(page, "No response", "cannot be reached")


def test_request_without_response_times_out(page):
    stall_predict_requests(page)
    select_file(page, PHOTO)
    page.evaluate("expireTimeout()")
    wait_for_result(page, "No response", "within 90 seconds")


def test_webp_with_exif_rotation_is_upright(page):
    upright_image = create_image(200, (48, 96))
    upright_image.paste(0, (0, 0, 48, 16))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    file = io.BytesIO()
    upright_image.rotate(90, expand=True).save(file, "WEBP", exif=exif, lossless=True)
    select_file(page, file.getvalue(), "image/webp")
    wait_for_result(page, "Live")
    assert np.abs(read_displayed_frame(page).astype(int) - upright_image).mean() < 10
    assert page.locator("#box").bounding_box() == page.locator("#frame").bounding_box()


def encode_clip_with_longer_audio(frames):
    file = io.BytesIO()
    with av.open(file, "w", format="matroska") as container:
        video_stream = container.add_stream("mjpeg", 25, width=48, height=48, pix_fmt="yuvj420p")
        audio_stream = container.add_stream("pcm_s16le", 8000, layout="mono")
        mux_packets(container, video_stream, encode_packets(frames, "mjpeg"))
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.int16), layout="mono")
        silence.sample_rate = 8000
        container.mux(audio_stream.encode(silence))
    return file.getvalue()


@pytest.mark.parametrize(
    ("encode", "mime_type"),
    [
        (encode_clip_with_longer_audio, "video/x-matroska"),
        (lambda frames: encode_clip(frames, "GIF"), "image/gif"),
    ],
    ids=["longer audio", "animation"],
)
def test_clip_displays_lowest_scoring_frame(page, encode, mime_type):
    frames = [create_image(20 if index == 7 else 200 + index) for index in range(10)]
    select_file(page, encode(frames), mime_type)
    wait_for_result(page, "Spoof", "10 frames")
    assert read_displayed_frame(page).mean() == pytest.approx(np.mean(frames[7]), abs=5)
    assert page.inner_text("#caption").startswith("Frame 8,")


def test_seeking_preserves_box_on_scored_frame(page):
    select_file(page, encode_clip([create_image(20), create_image(200)], "webm"), "video/webm")
    page.click("summary")
    page.evaluate("new Promise(resolve => { player.onseeked = resolve; player.currentTime = 0.06; })")
    box = page.locator("#box").bounding_box()
    assert box == page.locator("#frame").bounding_box()
    assert box["y"] + box["height"] <= page.locator("#player").bounding_box()["y"]
    assert read_displayed_frame(page).mean() < 50


@pytest.mark.parametrize(
    ("token", "verdict", "reason"),
    [
        ("wrong", "Refused", "The token is wrong."),
        ("wrong\N{RIGHT DOUBLE QUOTATION MARK}", "Refused", "contains \N{RIGHT DOUBLE QUOTATION MARK}"),
        (f" {TOKEN} ", "Live", "Score"),
    ],
    ids=["wrong", "curly quote", "correct"],
)
def test_entering_token_rescores_file(page, base_url, token, verdict, reason):
    page.goto(f"{base_url}/protected/")
    select_file(page, PHOTO)
    wait_for_result(page, "Refused", "needs a token")
    page.fill("#token", token)
    page.press("#token", "Enter")
    wait_for_result(page, verdict, reason)


def test_camera_result_has_box_over_video(page):
    click_camera_button(page)
    wait_for_result(page, "Spoof", "Score")
    assert page.locator("#box").bounding_box() == page.locator("#camera-view").bounding_box() is not None


def test_camera_clears_file_result_immediately(page):
    select_file(page, PHOTO)
    wait_for_result(page, "Live")
    page.evaluate("void (window.cameraGate = new Promise(() => {}))")
    click_camera_button(page)
    assert page.inner_text("#verdict") == "Starting"
    assert page.is_hidden("#box")


def test_camera_result_expires_without_response(page):
    click_camera_button(page)
    wait_for_result(page, "Spoof")
    stall_predict_requests(page)
    wait_for_result(page, "Scoring", "Waiting for the server")


def test_stop_after_double_click_stops_every_stream(page):
    page.evaluate("void (window.cameraGate = new Promise(resolve => { window.openGate = resolve; }))")
    click_camera_button(page)
    click_camera_button(page)
    page.evaluate("openGate()")
    wait_for_result(page, "Spoof")
    click_camera_button(page)
    wait_for_result(page, "Ready", "The camera is off")
    assert page.evaluate("streams.map(stream => stream.active)") == [False, False]


def test_file_selection_stops_camera_stream(page):
    click_camera_button(page)
    wait_for_result(page, "Spoof")
    select_file(page, PHOTO)
    wait_for_result(page, "Live")
    assert page.evaluate("streams.map(stream => stream.active)") == [False]


@pytest.mark.parametrize(
    ("error_name", "reason"),
    [("NotAllowedError", "denied"), ("NotFoundError", "No camera was found"), ("NotReadableError", "busy")],
)
def test_camera_failure_displays_error_message(page, error_name, reason):
    script = (
        "name => { navigator.mediaDevices.getUserMedia = () => Promise.reject(new DOMException('', name)); }"
    )
    page.evaluate(script, error_name)
    click_camera_button(page)
    wait_for_result(page, "No camera", reason)


def test_insecure_context_error_suggests_https(page):
    page.evaluate("delete Navigator.prototype.mediaDevices")
    click_camera_button(page)
    wait_for_result(page, "No camera", "HTTPS")


def test_stream_termination_displays_error_message(page):
    click_camera_button(page)
    wait_for_result(page, "Spoof")
    page.evaluate("streams[0].getTracks()[0].stop()")
    wait_for_result(page, "No camera", "stream ended")
    assert page.inner_text("#camera") == "Use the camera"
