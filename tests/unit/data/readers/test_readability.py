"""The decoding check that precedes evaluation and calibration."""

import zipfile

import pytest

from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.data.readers.readability import check_readability
from lbpnet_jax.errors import UserError
from tests.helpers.trees import write_images

pytestmark = pytest.mark.unit


def test_error_reports_missing_zip_member(tmp_path):
    write_images(tmp_path, ["present.png"])
    with zipfile.ZipFile(tmp_path / "source.zip", "w") as archive:
        archive.write(tmp_path / "present.png", "present.png")
        archive.writestr("manifest.csv", "path,label\npresent.png,live\nmissing.png,spoof\n")
    with pytest.raises(UserError, match=r"missing\.png"):
        check_readability(open_labeled_dataset(tmp_path / "source.zip"), skip_corrupt=False)


def test_skip_corrupt_requires_one_readable_file(tmp_path):
    (tmp_path / "manifest.csv").write_text("path,label\nmissing.png,spoof\n")
    with pytest.raises(UserError, match=r"missing\.png"):
        check_readability(open_labeled_dataset(tmp_path), skip_corrupt=True)
