import pytest

from tests.helpers.browsers import launch_chromium


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium. Open a page with `with browser.new_page(viewport=PHONE_VIEWPORT) as page`."""
    with launch_chromium() as chromium:
        yield chromium


@pytest.fixture(scope="session")
def exported_detector(finished_run, tmp_path_factory):
    """The path of the ONNX export of `finished_run`."""
    import lbpnet_jax
    from lbpnet_jax.export.onnx_export import export_onnx

    path = tmp_path_factory.mktemp("export") / "detector.onnx"
    path.write_bytes(export_onnx(lbpnet_jax.load(finished_run / "detector.safetensors")).content)
    return path
