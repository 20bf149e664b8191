"""The import cost of reading and preprocessing images."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.integration


def test_preprocessing_does_not_import_heavy_libraries():
    script = "import sys, lbpnet_jax.data.images, lbpnet_jax.data.preprocessing; print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert not {"jax", "skimage", "scipy"} & set(process.stdout.split())
