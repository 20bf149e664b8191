"""Opening directories, zips and manifests, and the skip reasons of unused files."""

import shutil

import pytest

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.splits.protocols import split_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.trees import (
    SUBJECTS,
    get_file_name_subjects,
    write_images,
    write_subject_tree,
    zip_directory,
)

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module", params=["", "manifest.csv", "Manifest.CSV"])
def manifest_name(request):
    return request.param


@pytest.fixture(scope="module")
def mixed_directory(tmp_path_factory, manifest_name):
    """A tree with unusual suffixes and non-image files. Its manifest, if any, omits subject p8."""
    root = write_subject_tree(tmp_path_factory.mktemp("mixed") / "captures", "live/{subject}")
    shutil.copy(root / "live/p1/p1_1.png", root / "live/p1/é.jfif")
    shutil.copy(root / "live/p1/p1_1.png", root / "live/p1/no suffix")
    for path in ("spoof/p1/more.zip", "spoof/p2/dump.raw", "live/.old/1.png", "live/.DS_Store"):
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_bytes(bytes(64))
    if manifest_name:
        records = open_labeled_dataset(root).records
        rows = [f"{record.path.upper()},{record.label}" for record in records if record.subject != "p8"]
        (root / manifest_name).write_text("\n".join(["path,label", *rows]))
    return root


@pytest.fixture(scope="module")
def split_list_directory(tmp_path_factory):
    """A tree with train.txt, test.txt and all.csv, which assign subjects p1 and p2 to the test split."""
    root = write_subject_tree(tmp_path_factory.mktemp("lists"), "live/{subject}")
    manifest_rows = ["File,Class,Subset"]
    for split, subjects in (("train", SUBJECTS[2:]), ("test", SUBJECTS[:2])):
        rows = [
            f"{label}/{subject}/{subject}_1.png,{label}"
            for label in ("live", "spoof")
            for subject in subjects
        ]
        (root / f"{split}.txt").write_text("\n".join(rows))
        manifest_rows += [f"{row},{split}" for row in rows]
    (root / "all.csv").write_text("\n".join(manifest_rows))
    return root


def write_external_list(root, path_prefix):
    """Write dev/images, and a list in dev/lists that omits subject p1. Return the list's path."""
    records = open_labeled_dataset(write_subject_tree(root / "dev/images", "{subject}/live")).records[2:]
    list_path = root / "dev/lists/all.txt"
    list_path.parent.mkdir()
    list_path.write_text("".join(f"{path_prefix}/{record.path} {record.label}\n" for record in records))
    return list_path


def test_every_file_has_record_or_skip_reason(mixed_directory, manifest_name):
    dataset = load_dataset("folder", mixed_directory)
    expected = {"spoof/p1/more.zip", "spoof/p2/dump.raw", "live/.old"}
    if manifest_name:
        expected |= {"live/p8/p8_1.png", "spoof/p8/p8_1.png"}
    assert set(dataset.skip_reasons) == expected
    assert len(dataset.records) == (16 if manifest_name else 18)


def test_zip_or_manifest_source_equals_directory_source(mixed_directory, manifest_name, tmp_path):
    flat_zip = shutil.make_archive(str(tmp_path / "flat"), "zip", mixed_directory)
    nested_zip = zip_directory(mixed_directory).rename(tmp_path / "OTHER.ZIP")
    expected = load_dataset("folder", mixed_directory)
    for source in (flat_zip, nested_zip, mixed_directory / manifest_name):
        actual = load_dataset("folder", source)
        assert actual.records == expected.records
        assert actual.skip_reasons == expected.skip_reasons


def test_audit_reports_broken_symbolic_link(mixed_directory, tmp_path):
    source = shutil.copytree(mixed_directory, tmp_path / "captures")
    (source / "live/link").symlink_to(source / "missing")
    warnings = audit_dataset(open_labeled_dataset(source)).warnings
    assert "(a broken symbolic link): live/link." in " ".join(warnings)


def test_symbolic_link_cycle_is_skipped(tmp_path):
    write_subject_tree(tmp_path, "live")
    (tmp_path / "live/link").symlink_to(tmp_path)
    assert open_labeled_dataset(tmp_path).skip_reasons == {"live/link": "a symbolic link cycle"}


def test_tree_with_unused_split_lists_is_rejected(split_list_directory):
    with pytest.raises(UserError, match=r"your own split.*test\.txt,.*train\.txt"):
        open_labeled_dataset(split_list_directory)


@pytest.mark.parametrize("file_names", [["all.csv"], ["train.txt", "test.txt"]])
def test_split_column_or_list_names_define_splits(split_list_directory, file_names):
    dataset = load_dataset("folder", ",".join(str(split_list_directory / name) for name in file_names))
    assert get_file_name_subjects(split_dataset(dataset, hold_out="source").test) == {"p1", "p2"}
    assert not dataset.skip_reasons


@pytest.mark.parametrize("is_absolute", [False, True])
def test_external_list_reports_unlisted_images(tmp_path, is_absolute):
    list_path = write_external_list(tmp_path, tmp_path / "dev/images" if is_absolute else "../images")
    expected = ["../images/p1/live/p1_1.png", "../images/p1/spoof/p1_1.png"]
    assert sorted(open_labeled_dataset(list_path).skip_reasons) == expected


def test_flat_manifest_in_directory_with_class_name_ignores_siblings(tmp_path):
    write_images(tmp_path, ["real/a.png", "real/b.png", "real/unlisted.png", "sibling/c.png"])
    (tmp_path / "real/list.csv").write_text("path,label\na.png,live\nb.png,spoof\n")
    assert list(open_labeled_dataset(tmp_path / "real/list.csv").skip_reasons) == ["unlisted.png"]


def test_layout_pattern_defines_subjects_of_list_file(tmp_path):
    list_path = write_external_list(tmp_path, "../images")
    records = open_labeled_dataset(list_path, ReaderOptions("other/other/subject/label")).records
    assert [record.subject for record in records] == sorted(SUBJECTS[1:] * 2)
    assert {record.split for record in records} == {""}


def test_absolute_list_paths_imply_no_split_or_subject(tmp_path):
    records = open_labeled_dataset(write_external_list(tmp_path, tmp_path / "dev/images")).records
    assert [(record.subject, record.split) for record in records] == [("", "")] * 14
