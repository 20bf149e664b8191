"""Corrupt files, exact duplicates and pixel digests in a user's training data."""

import shutil

import pytest
from PIL import Image

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.errors import Unassessable, UserError
from tests.helpers.trees import MINIMAL_TREE, generate_noise_pixels, write_images

pytestmark = pytest.mark.unit


@pytest.fixture
def image_path(tmp_path):
    """The live training image of a `MINIMAL_TREE` in `tmp_path`."""
    return write_images(tmp_path, MINIMAL_TREE) / MINIMAL_TREE[0]


@pytest.fixture
def corrupt_source(tmp_path):
    """A manifest directory in which a.png is valid, b.png is empty and c.png is missing."""
    write_images(tmp_path, ["a.png"])
    (tmp_path / "b.png").write_bytes(b"")
    (tmp_path / "manifest.csv").write_text("path,label\na.png,live\nb.png,live\nc.png,live\n")
    return tmp_path


@pytest.mark.parametrize(
    ("duplicate_path", "mode", "message"),
    [
        ("test/bona_fide/e.tif", "RGB", "in two splits"),
        ("test/bona_fide/e.webp", "RGBA", "in two splits"),
        ("Train/FAKE/e.bmp", "P", "under two labels"),
    ],
)
def test_conflicting_duplicate_in_other_format_is_rejected(
    tmp_path, image_path, duplicate_path, mode, message
):
    Image.open(image_path).convert(mode).save(tmp_path / duplicate_path, lossless=True)
    with pytest.raises(UserError, match=message) as error:
        load_dataset("folder", tmp_path)
    assert duplicate_path in str(error.value)
    assert MINIMAL_TREE[0] in str(error.value)


def test_duplicate_within_split_is_counted(tmp_path, image_path):
    shutil.copy(image_path, image_path.with_name("e.png"))
    duplicates = audit_dataset(load_dataset("folder", tmp_path)).duplicates
    assert duplicates.within_splits == 1
    assert duplicates.across_splits == 0


def test_content_hash_depends_on_pixels(tmp_path, image_path):
    original_hash = load_dataset("folder", tmp_path).compute_content_hash()
    Image.fromarray(generate_noise_pixels("other")).save(image_path)
    assert load_dataset("folder", tmp_path).compute_content_hash() != original_hash


def test_error_lists_all_corrupt_files(corrupt_source):
    with pytest.raises(UserError, match=r"b\.png.*c\.png"):
        load_dataset("folder", corrupt_source)


def test_skip_corrupt_records_skip_reasons(corrupt_source):
    assert set(load_dataset("folder", corrupt_source, skip_corrupt=True).skip_reasons) == {"b.png", "c.png"}


def test_unverified_dataset_defers_error_to_load(corrupt_source):
    record = open_labeled_dataset(corrupt_source).records[2]
    with pytest.raises(Unassessable, match="no such file"):
        record.load()


def test_corrupt_file_list_is_truncated(tmp_path):
    rows = "".join(f"{index}.png,live\n" for index in range(1200))
    (tmp_path / "manifest.csv").write_text(f"path,label\n{rows}")
    with pytest.raises(UserError, match=r"1,200 of the images.*1,195 more") as error:
        load_dataset("folder", tmp_path)
    assert len(str(error.value)) < 500
