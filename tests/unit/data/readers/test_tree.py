"""Classes, attack types and clips from directory names."""

import shutil

import pytest

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.data.splits.protocols import split_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.trees import MINIMAL_TREE, get_fields_by_path, write_images, write_subject_tree

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def clip_dataset(tmp_path_factory):
    """Four directories of three frames in each class, with no subject level."""
    paths = [
        f"{prefix}{clip_index}/{frame_index}.png"
        for prefix in ("live/a", "spoof/print/b")
        for clip_index in range(4)
        for frame_index in range(3)
    ]
    return load_dataset("folder", write_images(tmp_path_factory.mktemp("clips"), paths))


@pytest.mark.parametrize("is_zipped", [False, True])
def test_aliases_are_parsed_from_visible_images_only(tmp_path, is_zipped):
    ignored_paths = ["Train/Real/._a.png", ".cache/x.png", "__MACOSX/y.png"]
    source = write_images(tmp_path / "fake", [*MINIMAL_TREE, *ignored_paths])
    (source / "Train/Real/notes.txt").write_text("not an image")
    if is_zipped:
        source = shutil.make_archive(str(source), "zip", source)
    actual = get_fields_by_path(load_dataset("folder", source), "split", "live", "attack_type")
    expected = [("train", True, ""), ("train", False, "Print"), ("test", True, ""), ("test", False, "Print")]
    assert actual == dict(zip(MINIMAL_TREE, expected, strict=True))


@pytest.mark.parametrize(
    ("live_name", "spoof_name", "attack_type"),
    [("0_real", "1_fake", ""), ("LiveFaces", "SpoofFaces", ""), ("live", "print_attack", "print")],
)
def test_class_is_parsed_from_compound_name(tmp_path, live_name, spoof_name, attack_type):
    write_subject_tree(tmp_path, live_name + "/{subject}", spoof_name + "/{subject}")
    records = open_labeled_dataset(tmp_path).records
    actual = {(record.path.split("/")[0], record.live, record.attack_type) for record in records}
    assert actual == {(live_name, True, ""), (spoof_name, False, attack_type)}


@pytest.mark.parametrize("name", ["not_live", "real_estate", "real_vs_fake", "anti-spoof"])
def test_ambiguous_class_name_is_rejected(tmp_path, name):
    write_images(tmp_path, ["live/1.png", "spoof/2.png", f"{name}/3.png"])
    with pytest.raises(UserError, match="No directory gives a unique label"):
        open_labeled_dataset(tmp_path)


@pytest.mark.parametrize("path", ["Train/maybe/e.png", "extra/live/e.png", "Train/Real/fake/e.png"])
def test_error_reports_image_without_unique_class_or_split(tmp_path, path):
    with pytest.raises(UserError, match=path):
        load_dataset("folder", write_images(tmp_path, [*MINIMAL_TREE, path]))


def test_source_directory_name_supplies_label(tmp_path):
    dataset = open_labeled_dataset(write_images(tmp_path / "Live", ["a.png"]))
    assert get_fields_by_path(dataset, "live") == {"a.png": (True,)}


def test_generated_split_does_not_divide_clip_directories(clip_dataset):
    test_records = split_dataset(clip_dataset).test
    assert len(test_records) == 6
    assert len({record.path.rpartition("/")[0] for record in test_records}) == 2


def test_audit_warns_about_unknown_subjects(clip_dataset):
    assert "subject is unknown" in audit_dataset(clip_dataset, split_dataset(clip_dataset)).warnings[0]
