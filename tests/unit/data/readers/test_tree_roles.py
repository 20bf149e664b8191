"""Inference of the subject level, and the layout that overrides it."""

import re

import pytest

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.data.readers.reader_options import ReaderOptions
from lbpnet_jax.data.splits.protocols import split_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.trees import (
    SUBJECTS,
    get_fields_by_path,
    get_file_name_subjects,
    write_images,
    write_subject_tree,
)

pytestmark = pytest.mark.unit


@pytest.fixture(scope="module")
def numbered_tree(tmp_path_factory):
    """A tree whose subject and session levels have the same names."""
    root = tmp_path_factory.mktemp("numbered")
    return write_subject_tree(root, "live/{subject}/{group}", "spoof/print/{subject}/{group}", "123", "123")


@pytest.mark.parametrize(
    ("live_template", "spoof_template", "attack_type"),
    [
        ("live/{}", "spoof/print/{}", "print"),
        ("live/{}", "spoof/{}", ""),
        ("camA/live/{}", "camB/spoof/print/{}", "print"),
        ("live/indoor/{}", "spoof/replay/phone/{}", "replay"),
        ("all/{}/live", "all/{}/spoof/print", "print"),
    ],
)
def test_names_in_both_classes_are_inferred_as_subjects(tmp_path, live_template, spoof_template, attack_type):
    expected = {}
    for subject in ("ann", "bo", "cy"):
        expected[f"{live_template.format(subject)}/1.png"] = (subject, "")
        expected[f"{spoof_template.format(subject)}/1.png"] = (subject, attack_type)
    dataset = load_dataset("folder", write_images(tmp_path, expected))
    assert get_fields_by_path(dataset, "subject", "attack_type") == expected
    assert "inferred to be subjects: ann, bo, cy" in dataset.notes[0]


def test_subjects_are_inferred_in_live_only_tree(tmp_path):
    write_images(tmp_path, [f"live/{subject}/{index}.png" for subject in ("ann", "bo") for index in range(5)])
    splits = split_dataset(load_dataset("folder", tmp_path), allow_live_only=True)
    subjects = [sorted({record.subject for record in records}) for records in (splits.train, splits.test)]
    assert sorted(subjects) == [["ann"], ["bo"]]


def test_two_candidate_subject_levels_are_rejected(tmp_path):
    write_subject_tree(tmp_path, "live/{group}/{subject}", subjects="xyz", groups="AB")
    with pytest.raises(UserError, match="could be the subjects"):
        load_dataset("folder", tmp_path)


@pytest.mark.parametrize(
    ("subjects", "groups"),
    [
        (SUBJECTS[:3], ("day0", "day1")),
        (SUBJECTS[:3], [f"day{day}" for day in range(12)]),
        (SUBJECTS[:3], ("left", "right")),
        (SUBJECTS, ("day0", "day1")),
    ],
)
@pytest.mark.parametrize(
    ("live_template", "spoof_template"),
    [
        ("live/{subject}/{group}", None),
        ("live/{group}/{subject}", "spoof/print/{group}/{subject}"),
        ("{group}/live/{subject}", None),
        ("{subject}/{group}/live", "{subject}/{group}/spoof/print"),
    ],
)
def test_suggested_layout_produces_subject_disjoint_split(
    tmp_path, live_template, spoof_template, groups, subjects
):
    write_subject_tree(tmp_path, live_template, spoof_template, subjects, groups)
    with pytest.raises(UserError, match=f"p1, p2.*{groups[0]}") as error:
        load_dataset("folder", tmp_path)
    layout = re.search(r"--config\.data\.layout=([\w/]+)", str(error.value))[1]

    dataset = load_dataset("folder", tmp_path, reader_options=ReaderOptions(layout))
    assert all({record.subject} == get_file_name_subjects([record]) for record in dataset.records)
    assert {record.attack_type for record in dataset.records} == {"", "print" if spoof_template else ""}
    splits = split_dataset(dataset)
    assert get_file_name_subjects(splits.train).isdisjoint(get_file_name_subjects(splits.test))
    assert audit_dataset(dataset, splits).disjointness_note == "No subject is in more than one split."


@pytest.mark.parametrize(
    ("layout", "subject_index"), [("label/subject/session", -3), ("label/session/subject", -2)]
)
def test_layout_selects_subject_level(numbered_tree, layout, subject_index):
    records = open_labeled_dataset(numbered_tree, ReaderOptions(layout)).records
    assert all(record.subject == record.path.split("/")[subject_index] for record in records)


@pytest.mark.parametrize(
    "layout", ["label/subject", "subject/session", "label/person/session", "split/label/subject/session"]
)
def test_invalid_layout_is_rejected(numbered_tree, layout):
    with pytest.raises(UserError, match="layout"):
        open_labeled_dataset(numbered_tree, ReaderOptions(layout))


@pytest.mark.parametrize("template", ["{group}/live", "live/{group}"])
@pytest.mark.parametrize(
    "groups",
    [
        ("phone", "webcam"),
        ("2024-01-05", "2024-02-06"),
        ("LeftThumb", "RightIndex"),
        ("cam1", "cam2"),
        ("mon", "tue"),
        ("A", "B"),
    ],
)
def test_audit_omits_subject_disjointness_note_without_subject_level(tmp_path, template, groups):
    dataset = load_dataset("folder", write_subject_tree(tmp_path, template, groups=groups))
    audit = audit_dataset(dataset, split_dataset(dataset))
    assert "No subject" not in audit.disjointness_note
    assert any("may be optimistic" in warning for warning in audit.warnings)
    assert any(record.subject for record in dataset.records) == (groups == ("A", "B"))


def test_subject_ids_are_case_insensitive(tmp_path):
    write_images(
        tmp_path, [f"{prefix}{index}/1.png" for prefix in ("live/P", "spoof/p") for index in range(4)]
    )
    assert len({record.subject for record in open_labeled_dataset(tmp_path).records}) == 4


def test_attack_type_at_subject_depth_is_not_a_subject(tmp_path):
    write_subject_tree(tmp_path, "live/{subject}", "spoof/{group}", groups=("cut", "mask"))
    records = open_labeled_dataset(tmp_path, ReaderOptions("label/subject")).records
    actual = {(record.subject, record.attack_type) for record in records if not record.live}
    assert actual == {("", "cut"), ("", "mask")}
