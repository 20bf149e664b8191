"""Years, sensors, labels and IDs from LivDet's paths."""

import shutil

import pytest

from lbpnet_jax.data.datasets.livdet import LIVDET
from lbpnet_jax.data.datasets.registry import load_dataset, open_labeled_dataset
from lbpnet_jax.data.readers.files import SourceFile
from lbpnet_jax.data.splits.protocols import split_dataset
from lbpnet_jax.errors import UserError
from tests.helpers.trees import assert_noise_pixels, write_images

pytestmark = pytest.mark.unit

# Each line of `PATH_CASES` has the format config|path|split|material|subject|finger.
PATH_CASES = """
2009_biometrika|Training/Biometrika/Alive/11_6_1.tif|train||2009-train-011|2009-train-011
2009_biometrika|Training/BiometrikaTrain/Biometrika/Silicone/13_5_2.tif|train|silicone|2009-train-013|2009-train-013
2009_identix|Testing/IdentixTest/Identix/PlayDoh/-0056195_R1_3/0s.bmp|test|playdoh|0056195|0056195-R1
2009_crossmatch|Testing/CrossMatchTest/Alive/0056195_L2_3/2s.bmp|test||0056195|0056195-L2
2011_biometrika|Training/BiometrikaTrain/Live/2_1.png|train||2011-train-002|2011-train-002
2011_biometrika|Testing/BiometrikaTest/Spoof/EcoFlex/2_10.png|test|ecoflex|2011-test-002|2011-test-002
2011_digital|Training/DigitalTrain/Spoof/Wood Glue/2136326_R1 (6).bmp|train|woodglue|2136326|2136326-R1
2011_digital|Training/DigitalTrain/Spoof/Latex/877396_R20090608140258_2 _1_FG04_01_05.bmp|train|latex|877396|
2011_sagem|Testing/SagemTest/Live/525194a_2_20101116121404_Auth_R2_1_FG10_01_Li.bmp|test||525194a|525194a-R2
2013_biometrika|Training/BiometrikaTrain/Spoof/Latex/0083.3TrrLltlBmk.png|train|latex|2013-083|2013-083-Lltl
2013_biometrika|Training/BiometrikaTrain/Spoof/Modasil/031TLthbBmk.png|train|modasil|2013-031|2013-031-Lthb
2013_italdata|Training/ItaldataTrain/Spoof/Gelatine/082.TrrRidxItd.png|train|gelatin|2013-082|2013-082-Ridx
2013_italdata|Testing/ItaldataTest/ItaldataTest/Live/002.1TamLrngItd.png|test||2013-002|2013-002-Lrng
2013_crossmatch|Testing/CrossMatchTest/Spoof/BodyDouble/6234987_R3_2.bmp|test|bodydouble|6234987|6234987-R3
2015_crossmatch|Training/CrossMatch/Fake/Body Double/0974469_R2_2.bmp|train|bodydouble|0974469|0974469-R2
2015_digital_persona|Training/Digital_Persona/Fake/Ecoflex 00-50/002_0_7.png|train|ecoflex|2015-002|2015-002-0
2015_hi_scan|Testing/Hi_Scan/Spoof/Liquid Ecoflex/006_4_6.bmp|test|liquidecoflex|2015-006|2015-006-4
2015_time_series|Training/Time_Series/Live/2915605_R5_3_1.bmp|train||2915605|2915605-R5
"""


def list_records(paths, config, source_name="livdet"):
    files = [SourceFile((source_name, *path.split("/")), bytes, path) for path in paths]
    return LIVDET.list_records(files, config).records


def generate_2013_paths(sensor="Italdata", sensor_code="Itd"):
    """Return 12 paths, with the repeated directory and the two spellings of gelatin of the real archive."""
    directories = [
        (f"Training/{sensor}Train", "031", "Gelatine"),
        (f"Testing/{sensor}Test/{sensor}Test", "002", "Gelatin"),
    ]
    return [
        f"{directory}/{label}/{subject}Tam{finger}{sensor_code}.png"
        for directory, subject, gelatin_name in directories
        for label in ("Live", "Spoof/Latex", f"Spoof/{gelatin_name}")
        for finger in ("Lthb", "Ridx")
    ]


def generate_generic_paths(sensor):
    return [
        f"{split}/{sensor}/{label}/{index}_1_2.png"
        for split in ("Training", "Testing")
        for label in ("Live", "Fake")
        for index in (1, 2)
    ]


def test_each_path_is_parsed_by_exactly_one_config():
    expected = [line.split("|") for line in PATH_CASES.strip().splitlines()]
    paths = [case[1] for case in expected]
    records = [record for config in LIVDET.configs for record in list_records(paths, config)]
    actual = [
        [record.sensor, record.path, record.split, record.attack_type, record.subject, record.finger]
        for record in records
    ]
    assert sorted(actual) == sorted(expected)
    assert all(record.live == (not record.attack_type) for record in records)


def test_frames_of_one_capture_share_clip_id():
    names = ("Alive/1_R1_1/0s", "Alive/1_R1_1/2s", "Alive/1_R1_2/0s", "Gelatin/1_R1_1/0s")
    records = list_records([f"Training/Identix/{name}.bmp" for name in names], "2009_identix")
    assert records[0].clip == records[1].clip
    assert len({record.clip for record in records}) == 3


def test_deepest_year_directory_takes_precedence():
    paths = [f"{year}/Fingerprint/Training/GreenBit/Live/002_0_{year % 10}.png" for year in (2015, 2017)]
    records = list_records(paths, "2015_greenbit", source_name="2011")
    assert [record.path for record in records] == ["Training/GreenBit/Live/002_0_5.png"]


@pytest.mark.parametrize("directory", ["dl_2025-03", "2021-11-02", "02.11.2021", "2027"])
def test_date_is_not_parsed_as_competition_year(directory):
    paths = [f"{directory}/Training/BiometrikaTrain/Live/031TLidxBmk.png"]
    assert len(list_records(paths, "2013_biometrika")) == 1


def test_unknown_label_directory_is_rejected():
    with pytest.raises(UserError, match=r"Previews/1_1\.png"):
        list_records(["Training/BiometrikaTrain/Previews/1_1.png"], "2011_biometrika")


def test_naming_scheme_of_other_year_is_rejected(tmp_path):
    source = write_images(tmp_path / "LivDet2011", ["Training/BiometrikaTrain/Live/031TamLidxBmk.png"])
    with pytest.raises(UserError, match="contains no images"):
        load_dataset("livdet/2011_biometrika", source)


@pytest.mark.parametrize("sensor", ["digital", "Sagem", "CrossMatch", "GreenBit"])
def test_parent_directory_of_other_year_is_rejected(tmp_path, sensor):
    source = write_images(tmp_path / "LivDet2017/all", generate_generic_paths(sensor))
    with pytest.raises(UserError, match="contains no images"):
        load_dataset("livdet/2015_greenbit", source)


@pytest.mark.parametrize("directory", ["custom", "LivDet2017/all"])
@pytest.mark.parametrize("sensor", ["digital", "Sagem", "CrossMatch", "GreenBit"])
def test_directory_layout_is_insufficient_for_detection(tmp_path, directory, sensor):
    source = write_images(tmp_path / directory, generate_generic_paths(sensor))
    assert open_labeled_dataset(source).name == "folder"


@pytest.mark.parametrize(
    "paths",
    [
        ["train/live/1_1.png", "train/spoof/digital/1_1.png", "train/live/sagem/2.png"],
        ["biometrika/live/1_1.png", "biometrika/spoof/1_1.png"],
    ],
)
def test_sensor_name_is_insufficient_for_detection(tmp_path, paths):
    assert open_labeled_dataset(write_images(tmp_path / "custom", paths)).name == "folder"


def test_directory_of_zips_has_same_content_hash(tmp_path):
    source = write_images(tmp_path / "tree", generate_2013_paths(), "RGB")
    for name in ("Training", "Testing"):
        shutil.make_archive(str(tmp_path / "zips" / name), "zip", source, name)
    expected = load_dataset("livdet/2013_italdata", source).compute_content_hash()
    assert load_dataset("livdet/2013_italdata", tmp_path / "zips").compute_content_hash() == expected


def test_rgb_files_are_stored_as_grayscale(tmp_path):
    source = write_images(tmp_path / "tree", generate_2013_paths(), "RGB")
    assert_noise_pixels(load_dataset("livdet/2013_italdata", source).records)


def test_leave_material_out_matches_both_gelatin_spellings(tmp_path):
    dataset = load_dataset("livdet/2013_italdata", write_images(tmp_path / "tree", generate_2013_paths()))
    splits = split_dataset(dataset, name="leave_material_out", material="Gelatin")
    assert {record.attack_type for record in splits.train} == {"", "latex"}


@pytest.fixture(params=["named", "detected"])
def merged_sensor_records(tmp_path, request):
    source = write_images(tmp_path / "tree", generate_2013_paths() + generate_2013_paths("Biometrika", "Bmk"))
    if request.param == "detected":
        return open_labeled_dataset(source).records
    return load_dataset("livdet/2013_italdata, livdet/2013_biometrika", source).records


def test_merged_sensors_share_subject_ids(merged_sensor_records):
    assert len({record.subject for record in merged_sensor_records}) == 2


def test_merged_sensors_have_distinct_finger_ids(merged_sensor_records):
    assert len({record.path for record in merged_sensor_records}) == 24
    assert len({record.finger for record in merged_sensor_records}) == 8


def test_missing_test_split_is_not_generated(tmp_path):
    source = write_images(tmp_path / "tree", generate_2013_paths())
    dataset = load_dataset("livdet/2013_italdata", source / "Training")
    with pytest.raises(UserError, match="lacks its test split"):
        split_dataset(dataset)
