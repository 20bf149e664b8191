"""Roboflow's CSV exports."""

import pytest

from lbpnet_jax.data.datasets.registry import open_labeled_dataset
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.errors import UserError
from tests.helpers.public_datasets import (
    write_files,
)
from tests.helpers.trees import get_fields_by_path, write_images

pytestmark = pytest.mark.unit


ATTACK_TYPE_TABLE = "filename, Live, Print, Screen\na.png, 1, 0, 0\nb.png, 0, 1, 0\nc.png, 0, 1, 1\n"


def write_export(root, text, table_name="_classes.csv"):
    write_images(root, [f"valid/{name}.png" for name in "abc"])
    return write_files(root, {f"valid/{table_name}": text, "README.roboflow.txt": "Exported"})


def test_labels_are_parsed_from_class_columns(tmp_path):
    text = "filename, Fake, Real, Unlabeled\na.png, 0, 1, 0\nb.png, 1, 0, 0\nc.png, 0, 0, 1\n"
    dataset = open_labeled_dataset(write_export(tmp_path, text))
    assert get_fields_by_path(dataset, "live", "split") == {
        "valid/a.png": (True, "validation"),
        "valid/b.png": (False, "validation"),
    }
    assert dataset.skip_reasons == {"valid/c.png": "unlabeled"}


def test_labels_are_derived_from_bounding_boxes(tmp_path):
    boxes = [("a", "real"), ("a", "real"), ("b", "fake"), ("c", "real"), ("c", "fake")]
    text = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    text += "".join(f"{name}.png,8,8,{label},0,0,4,4\n" for name, label in boxes)
    dataset = open_labeled_dataset(write_export(tmp_path, text, "_annotations.csv"))
    assert [record.live for record in dataset.records] == [True, False]
    assert dataset.skip_reasons == {"valid/c.png": "labeled both live and spoof"}


def test_unknown_classes_require_live_label(tmp_path):
    with pytest.raises(UserError, match=r"--config\.data\.live_label=live,"):
        open_labeled_dataset(write_export(tmp_path, ATTACK_TYPE_TABLE))


def test_live_label_maps_other_classes_to_attack_types(tmp_path):
    table_path = write_export(tmp_path, ATTACK_TYPE_TABLE) / "valid/_classes.csv"
    records = open_labeled_dataset(table_path, ReaderOptions(live_label="Live")).records
    assert [(record.live, record.attack_type) for record in records] == [
        (True, ""),
        (False, "print"),
        (False, "print+screen"),
    ]


def test_invalid_cell_is_reported(tmp_path):
    with pytest.raises(UserError, match="line 2 has '2' for the class real"):
        open_labeled_dataset(write_export(tmp_path, "filename, Fake, Real\na.png, 0, 2\n"))
