import pytest

from lbpnet_jax.data.readers.unlabeled import open_unlabeled_captures

pytestmark = pytest.mark.unit


def write_files(directory, paths):
    for path in paths:
        (directory / path).parent.mkdir(parents=True, exist_ok=True)
        (directory / path).write_text(path)


@pytest.mark.parametrize(
    ("source", "expected"), [("frames", ["a.jpg", "b.mp4"]), ("frames/b.mp4", ["b.mp4"])]
)
def test_captures_without_labels_are_live(tmp_path, source, expected):
    write_files(tmp_path, ["frames/a.jpg", "frames/b.mp4", "frames/notes.md"])
    records = open_unlabeled_captures(str(tmp_path / source)).records
    assert [(record.path, record.live) for record in records] == [(path, True) for path in expected]


@pytest.mark.parametrize(
    "paths",
    [
        ["good/a.jpg", "bad/b.jpg"],
        ["a.jpg", "manifest.csv"],
        ["print_attack/a.jpg"],
        ["live/a.jpg"],
        ["real_1.jpg", "fake_1.jpg"],
        [],
    ],
)
def test_possibly_labeled_source_is_not_opened_as_unlabeled(tmp_path, paths):
    write_files(tmp_path / "frames", paths)
    assert open_unlabeled_captures(str(tmp_path / "frames")) is None
