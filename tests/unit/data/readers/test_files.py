"""The handling of an unlistable directory does not depend on the text of its error message."""

import pytest

from lbpnet_jax.data.readers import files
from lbpnet_jax.errors import UserError
from lbpnet_jax.inference.captures import find_captures

pytestmark = pytest.mark.unit


@pytest.fixture
def unlistable_directory(tmp_path, monkeypatch):
    """A directory whose listing fails with the message "reworded"."""
    create_file = files.create_source_file

    def raise_listing_error(path):
        raise PermissionError(13, "Permission denied")

    with monkeypatch.context() as patch:
        patch.setattr(
            files, "create_source_file", lambda path, parts, message: create_file(path, parts, "reworded")
        )
        patch.setattr(files.os, "scandir", raise_listing_error)
        listing = list(files.walk_directory(tmp_path))
    monkeypatch.setattr(files, "walk_directory", lambda directory: iter(listing))
    return tmp_path


def test_unlistable_directory_yields_prediction_row(unlistable_directory):
    assert list(find_captures(unlistable_directory)) == [unlistable_directory]


def test_unlistable_dataset_directory_raises_user_error(unlistable_directory):
    with pytest.raises(UserError, match="reworded"):
        files.list_files(unlistable_directory)
