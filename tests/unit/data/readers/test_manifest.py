"""Manifest formats, columns, labels and error messages."""

import json

import pytest

from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.data.readers.manifest import parse_manifest
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.errors import UserError
from tests.helpers.trees import assert_noise_pixels, get_fields_by_path, write_images

pytestmark = pytest.mark.unit

MANIFEST_TEXT = "path,label,subject,attack_type\nin/é.png,live,José,\nin/b.png,spoof,Zoë,print\n"
# Maps each image path to its numeric label: 0 for live and 1 for spoof.
LABEL_BY_PATH = {
    f"{class_name}/my p{index}/p{index}_1.png": label
    for label, class_name in enumerate(("live", "spoof"))
    for index in range(8)
}
NUMERIC_MANIFESTS = {
    "spaces": "".join(f"{path} {label}\n" for path, label in LABEL_BY_PATH.items()),
    "tabs": "My images\r\n\r\n" + "".join(f"{label}\t{path}\r\n" for path, label in LABEL_BY_PATH.items()),
    "decimals": "path;label\n" + "".join(f"{path};{label}.0\n" for path, label in LABEL_BY_PATH.items()),
    "json_object": json.dumps(LABEL_BY_PATH),
    "json_array": json.dumps([{"File": path, "Label": bool(label)} for path, label in LABEL_BY_PATH.items()]),
    "json_lines": "\n".join(
        json.dumps({"path": path, "label": label}) for path, label in LABEL_BY_PATH.items()
    ),
}


def parse_manifest_text(text, live_label=""):
    return parse_manifest("list.csv", text, ReaderOptions(live_label=live_label), lambda path: bytes)


@pytest.mark.parametrize(
    "content",
    [
        MANIFEST_TEXT.encode(),
        MANIFEST_TEXT.replace(",", ";").replace("\n", "\r\n").replace("/", "\\").encode("utf-8-sig"),
        MANIFEST_TEXT.replace(",", "\t").encode("utf-16"),
        MANIFEST_TEXT.replace("\n", "\r").encode("cp1252"),
        ("Captures, by path and label\n\n" + MANIFEST_TEXT.replace("\n", "\n,,,\n\n")).encode(),
        MANIFEST_TEXT.replace("path,label", '"Path","LABEL"').replace("attack_type", "Attack type").encode(),
        MANIFEST_TEXT.replace("José", "José\0\xa0").replace("live", "\uff4cive").encode(),
        MANIFEST_TEXT.replace(",", " , ").replace("live", "Bona fide").replace("in/", "./in/").encode(),
    ],
    ids=["plain", "windows", "utf_16", "cp1252", "title", "header_case", "unicode", "padding"],
)
def test_spreadsheet_export_is_parsed(tmp_path, content):
    write_images(tmp_path, ["in/é.png", "in/b.png"])
    (tmp_path / "list.csv").write_bytes(content)
    dataset = load_dataset("folder", tmp_path / "list.csv")
    expected = {"in/é.png": (True, "José", ""), "in/b.png": (False, "Zoë", "print")}
    assert get_fields_by_path(dataset, "live", "subject", "attack_type") == expected
    assert_noise_pixels(dataset.records)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "Title\npath,label\na,1\n\nb,lvie\nc,live",
            r"live or spoof: see line 3 \('1', a\), line 5 \('lvie', b\)",
        ),
        ("path,label,split\na,live,train\nb,spoof,\n", "split must be.*line 3"),
        ("path,label,group\na.png,live,train\nb.png,spoof,later\n", "the group must be train"),
        ("path,label\na,live\n./a,spoof\n", "lines 2 and 3"),
        ("path,label\n,live\n", "path must not be empty: see line 2"),
        ("path,label\na,b,live\n", "line 2 has more cells"),
        ('path,label\n"a,live\nb,live\n', "line 2 cannot be read"),
        ("path,label,Label\na,live,spoof\n", "two columns named label"),
        ("a,live,3\n", "no header row with the columns path, label"),
        ("path,label\n", "has no images"),
        ("PK\x03\x04", "Save it as CSV"),
    ],
)
def test_invalid_manifest_error_reports_cause(tmp_path, text, message):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(UserError, match=message):
        open_labeled_dataset(tmp_path / "list.csv")


@pytest.mark.parametrize("live_label", ["", "1"])
@pytest.mark.parametrize(
    ("text", "missing_column"),
    [
        ("path,subject\na.png,0\nb.png,1\n", "label"),
        ("File Name;Subject;Split\na.png;ann;train\n", "label"),
        ("path\nlive/a.png\nspoof/b.png\n", "label"),
        ("path,lable,subject\na.png,live,1\n", "label"),
        ("path,subject\n", "label"),
        ('[{"path": "a.png"}]', "label"),
        ("picture,subject,label\na.png,ann,live\n", "path"),
        ("subject\tlabel\nann\tlive\n", "path"),
        ("picture,subject\na.png,1\n", "path column and no label"),
    ],
)
def test_error_reports_missing_column(text, missing_column, live_label):
    with pytest.raises(UserError, match=f"has no {missing_column} column"):
        parse_manifest_text(text, live_label)


@pytest.mark.parametrize(
    ("text", "live_label"),
    [
        ("image list\na.png live\nb.png spoof\n", ""),
        ("picture,label\na.png,live\nb.png,spoof\n", ""),
        ("filename,y\na.png,1\nb.png,0\n", "1"),
        ('{"live": ["a.png"], "spoof": ["b.png"]}', ""),
    ],
)
def test_unambiguous_two_column_list_is_parsed(text, live_label):
    records = parse_manifest_text(text, live_label)
    assert [(record.path, record.live) for record in records] == [("a.png", True), ("b.png", False)]


@pytest.mark.parametrize("format_name", NUMERIC_MANIFESTS)
@pytest.mark.parametrize("live_label", ["", "1", "7"])
def test_missing_or_invalid_live_label_is_rejected(format_name, live_label):
    with pytest.raises(UserError, match=r"--config\.data\.live_label=0"):
        parse_manifest_text(NUMERIC_MANIFESTS[format_name], live_label)


@pytest.mark.parametrize("format_name", NUMERIC_MANIFESTS)
def test_live_label_resolves_numeric_labels(tmp_path, format_name):
    (tmp_path / "labels").write_text(NUMERIC_MANIFESTS[format_name])
    dataset = open_labeled_dataset(tmp_path / "labels", ReaderOptions(live_label="0"))
    assert get_fields_by_path(dataset, "live") == {
        path: (label == 0,) for path, label in LABEL_BY_PATH.items()
    }


def test_boolean_column_names_override_live_label():
    records = parse_manifest_text("path,is_spoof,is_train\na.png,0,1\nb.png,1,0\n", live_label="1")
    assert [(record.live, record.split) for record in records] == [(True, "train"), (False, "test")]
