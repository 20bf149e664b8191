"""TFDS builds under concurrent, killed and failing processes, and from the real archives' paths."""

import csv
import random
import shutil
import subprocess
import sys
import time
import zipfile

import pytest

from lbpnet_jax.data.audit.dataset_audit import audit_dataset
from lbpnet_jax.data.datasets.livdet import LIVDET
from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.data.readers.files import SourceFile
from tests.helpers.trees import FIRST_NUAA_PATH, assert_noise_pixels, write_images, write_nuaa

pytestmark = pytest.mark.integration

DATASET_NAME = "nuaa/normalized"
LOAD_SCRIPT = """
import sys
from lbpnet_jax.data.datasets.registry import load_dataset
print(load_dataset(*sys.argv[1:]).compute_content_hash(), "tensorflow" in sys.modules)
"""
FULL_DISK_SCRIPT = """
import resource, sys
import lbpnet_jax.data.datasets.builders  # Write the module's bytecode before the file size limit applies.
from lbpnet_jax.data.datasets.registry import load_dataset
from lbpnet_jax.errors import UserError
resource.setrlimit(resource.RLIMIT_FSIZE, (3000, 3000))
try:
    load_dataset(*sys.argv[1:])
except UserError as error:
    print(error)
"""


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    return tmp_path / "tfds"


@pytest.fixture
def source(tmp_path):
    return write_nuaa(tmp_path / "nuaa", frames=40)


def start_script(script, *argv):
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, argv)], stdout=subprocess.PIPE, text=True
    )


def test_build_opens_without_source_or_tensorflow(source):
    expected_hash = load_dataset(DATASET_NAME, source).compute_content_hash()
    shutil.rmtree(source)
    stdout, _ = start_script(LOAD_SCRIPT, DATASET_NAME).communicate()
    assert stdout.split() == [expected_hash, "False"]


def test_full_disk_creates_no_partial_build(source, data_directory):
    stdout, _ = start_script(FULL_DISK_SCRIPT, DATASET_NAME, source).communicate()
    assert "Cannot prepare nuaa/normalized" in stdout
    assert not list(data_directory.rglob("*.array_record*"))


def test_concurrent_processes_load_identical_build(source):
    processes = [start_script(LOAD_SCRIPT, DATASET_NAME, source) for _ in range(2)]
    hashes = [process.communicate()[0].split()[0] for process in processes]
    assert hashes == [load_dataset(DATASET_NAME).compute_content_hash()] * 2


def test_build_recovers_after_sigkill(source, data_directory):
    expected_hash = load_dataset(DATASET_NAME, source).compute_content_hash()
    scratch_directory = data_directory / DATASET_NAME / ".staging"
    rng = random.Random(0)
    for _ in range(3):
        (source / FIRST_NUAA_PATH).touch()
        process = start_script(LOAD_SCRIPT, DATASET_NAME, source)
        while process.poll() is None and not scratch_directory.exists():
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.1))
        process.kill()
        process.communicate()
        dataset = load_dataset(DATASET_NAME, source)
        assert dataset.compute_content_hash() == expected_hash
        assert_noise_pixels(dataset.records)
        shutil.rmtree(scratch_directory, ignore_errors=True)


@pytest.mark.real_data
def test_real_nuaa_has_expected_counts(real_data):
    audit = audit_dataset(load_dataset(DATASET_NAME, real_data / "data/NormalizedFace.zip"))
    assert [(row.live, row.spoof, row.clips) for row in audit.counts] == [(1742, 1748, 61), (3362, 5761, 82)]


@pytest.mark.real_data
def test_all_real_livdet_2013_paths_are_parsed(real_data, tmp_path):
    paths = (real_data / "data/livdet-listings/2013-complete.txt").read_text().splitlines()
    assert len(paths) == 16_853
    content = (write_images(tmp_path, ["image.bmp"]) / "image.bmp").read_bytes()
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for path in paths:
            archive.writestr(path, content)
    configs = [config for config in LIVDET.configs if config.startswith("2013")]
    dataset = load_dataset(",".join(f"livdet/{config}" for config in configs), tmp_path / "all.zip")
    assert not dataset.notes
    actual_paths = [record.path.removeprefix(f"livdet/{record.sensor}/") for record in dataset.records]
    assert sorted(actual_paths) == sorted(paths)
    for path, record in zip(actual_paths, dataset.records, strict=True):
        split_name, sensor_name, label, *material, _ = path.lower().replace("gelatine", "gelatin").split("/")
        assert split_name == f"{record.split}ing"
        assert sensor_name == record.sensor.removeprefix("2013_") + record.split
        assert record.label == label
        assert record.attack_type == "".join(material)
        assert record.finger


@pytest.mark.real_data
def test_real_livdet_file_names_identify_their_year(real_data):
    with (real_data / "data/livdet-listings/2009-2015-train-stems.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if not row["stem"].endswith("s")]
    template = "Training/{sensor_folder}/{class}/{material_folder}/{stem}.png"
    year_by_path = {template.format(**row).replace("//", "/"): row["year"] for row in rows}
    files = [SourceFile(("livdet", *path.split("/")), bytes, path) for path in year_by_path]
    records = [record for config in LIVDET.configs for record in LIVDET.list_records(files, config).records]
    assert sorted((record.path, record.sensor[:4]) for record in records) == sorted(year_by_path.items())
    assert all(record.subject for record in records)
