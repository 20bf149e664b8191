"""Data sets with several comma-separated sources."""

import shutil
from collections import Counter

import pytest

from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.data.splits.protocols import split_dataset
from lbpnet_jax.errors import UserError
from lbpnet_jax.experiments.evaluation_data import select_split
from tests.helpers.trees import write_images

pytestmark = pytest.mark.unit


def write_source(directory, splits=("",)):
    """Write 8 images for each class and split, with pixels that are unique to `directory`."""
    prefix = "".join(directory.parts[-2:])
    paths = [
        f"{split}/{label}/{prefix}{split}{index}.png".lstrip("/")
        for split in splits
        for label in ("live", "spoof")
        for index in range(8)
    ]
    return write_images(directory, paths)


def count_records_by_source(records):
    return Counter(record.source for record in records)


@pytest.fixture(scope="module")
def sources_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("sources")


@pytest.fixture(scope="module")
def sources(sources_directory):
    """The sources a, b and c, of which only a has split directories."""
    split_source = write_source(sources_directory / "a", ("train", "test"))
    return f"{split_source},{write_source(sources_directory / 'b')}, {write_source(sources_directory / 'c')}"


@pytest.fixture(scope="module")
def dataset(sources):
    return load_dataset("folder", sources)


@pytest.mark.parametrize("is_path", [False, True])
def test_leave_source_out_accepts_name_or_path(dataset, sources_directory, is_path):
    splits = split_dataset(
        dataset, name="leave_source_out", source=str(sources_directory / "a") if is_path else "a"
    )
    assert count_records_by_source(splits.train) == {"b": 16, "c": 16}
    assert count_records_by_source(splits.test) == {"a": 32}


def test_unknown_source_name_is_rejected(dataset):
    with pytest.raises(UserError, match="Choose from: a, b, c"):
        split_dataset(dataset, name="leave_source_out", source="d")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"source": "a"}, "requires protocol.name=leave_source_out, not official"),
        ({"name": "leave_source_out"}, "requires protocol.source"),
        ({"name": "leave_source_out", "source": "a", "folds": 2}, "requires protocol.folds=0, not 2"),
    ],
)
def test_inconsistent_source_fields_raise_user_error(dataset, fields, message):
    with pytest.raises(UserError, match=message):
        split_dataset(dataset, **fields)


def test_test_split_is_generated_only_for_unsplit_sources(dataset):
    test_records = split_dataset(dataset).test
    assert count_records_by_source(test_records) == {"a": 16, "b": 4, "c": 4}
    assert all("/test/" in record.path for record in test_records if record.source == "a")


def test_evaluation_selects_all_records_of_unsplit_sources(sources):
    selection = select_split(open_labeled_dataset(sources), ("test", "all"))
    assert count_records_by_source(selection.records) == {"a": 16, "b": 16, "c": 16}


def test_evaluation_warns_of_a_source_without_the_test_split(tmp_path):
    for split in ("train", "test"):
        (tmp_path / f"{split}.csv").write_text(f"path,label\n{split}.png,live\n")
    dataset = open_labeled_dataset(f"{tmp_path}/train.csv,{tmp_path}/test.csv")
    (note,) = select_split(dataset, ("test", "all")).notes
    assert note.startswith("train has no test split")


def test_existing_path_with_comma_is_one_source(tmp_path):
    write_source(tmp_path / "a")
    assert count_records_by_source(load_dataset("folder", write_source(tmp_path / "a,b")).records) == {"": 16}


def test_parent_directories_disambiguate_source_names(tmp_path):
    sources = f"{write_source(tmp_path / 'x/data')},{write_source(tmp_path / 'y/data')}"
    assert load_dataset("folder", sources).name == "x-data,y-data"


def test_repeated_source_is_rejected(tmp_path):
    with pytest.raises(UserError, match="one source twice"):
        load_dataset("folder", f"{tmp_path},{tmp_path}")


def test_duplicate_image_across_sources_is_rejected(tmp_path):
    first_source = write_source(tmp_path / "x")
    second_source = write_source(tmp_path / "y")
    shutil.copy(next(first_source.glob("live/*")), second_source / "live")
    with pytest.raises(UserError, match="in two sources"):
        load_dataset("folder", f"{first_source},{second_source}")
