"""The Fingerprint Liveness Detection Competitions, LivDet 2009 to 2015. A config is a year and a sensor."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from lbpnet_jax.data.datasets.benchmark_dataset import (
    BenchmarkConfig,
    BenchmarkDataset,
    RecordListing,
    read_citation,
)
from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.data.name_aliases import CLASS_ALIASES, SPLIT_ALIASES, is_class_name, normalize_name
from lbpnet_jax.data.readers.files import SourceFile, select_unique_file
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import UserError

# Regular expressions for LivDet's file names. The named group `person` is a subject ID that is unique within
# one year, and `id` is a subject ID that is unique across years and sensors. In a pattern with neither group,
# `finger` is unique only within a split. The group `capture` is a clip ID.
_FINGER_PATTERN = r"/(?P<finger>\d+)_\d+\.\w+$"
_FINGER_FRAME_PATTERN = r"/(?P<capture>(?P<finger>\d+)_\d+)_\d\.\w+$"
_PERSON_PATTERN = r"/(?P<person>\d+)_(?P<finger>\d+)_\d+\.\w+$"
_PERSON_HAND_PATTERN = r"/(?P<person>\d+)(\.\d*)?T([a-z]{2})?(?P<finger>[LR][a-z]{3})(Bmk|Itd)\.\w+$"
_ID_PATTERN = r"/(?P<id>\d+[a-z]?)_(([^/]*_)?(?P<finger>[LR]\d)(?=[_ .]))?[^/]*$"
_ID_DIRECTORY_PATTERN = r"/(?P<capture>-?(?P<id>\d+)_(?P<finger>[LR]\d)[^/]*)/[^/]+$"
_ID_FRAME_PATTERN = r"/(?P<capture>(?P<id>\d+)_(?P<finger>[LR]\d)_\d+)_\d+\.\w+$"


class _SensorSpec(NamedTuple):
    path_pattern: str
    expected_counts: tuple[int, ...] = ()  # The image counts for `BenchmarkConfig.expected_counts`.


_BALANCED_COUNTS = (1000, 1000, 1000, 1000)
_SENSOR_SPECS = {
    "2009_biometrika": _SensorSpec(_FINGER_FRAME_PATTERN),
    "2009_crossmatch": _SensorSpec(_ID_DIRECTORY_PATTERN),
    "2009_identix": _SensorSpec(_ID_DIRECTORY_PATTERN),
    "2011_biometrika": _SensorSpec(_FINGER_PATTERN, _BALANCED_COUNTS),
    "2011_digital": _SensorSpec(_ID_PATTERN, _BALANCED_COUNTS),
    "2011_italdata": _SensorSpec(_FINGER_PATTERN, _BALANCED_COUNTS),
    "2011_sagem": _SensorSpec(_ID_PATTERN, _BALANCED_COUNTS),
    "2013_biometrika": _SensorSpec(_PERSON_HAND_PATTERN, _BALANCED_COUNTS),
    "2013_crossmatch": _SensorSpec(_ID_PATTERN, (1250, 1000, 1250, 1000)),
    "2013_italdata": _SensorSpec(_PERSON_HAND_PATTERN, _BALANCED_COUNTS),
    "2013_swipe": _SensorSpec(_ID_PATTERN, (1221, 979, 1153, 1000)),
    "2015_crossmatch": _SensorSpec(_ID_PATTERN),
    "2015_digital_persona": _SensorSpec(_PERSON_PATTERN),
    "2015_greenbit": _SensorSpec(_PERSON_PATTERN),
    "2015_hi_scan": _SensorSpec(_PERSON_PATTERN),
    "2015_time_series": _SensorSpec(_ID_FRAME_PATTERN),
}

# The Biometrika, Italdata and CrossMatch sensors occur in several competition years. These path patterns
# identify the year.
_PATH_PATTERN_BY_YEAR = {
    "2009": re.compile(r"/\d+s\.\w+$|biometrika.*/\d+_\d+_\d\.\w+$", re.I),
    "2011": re.compile(r"(biometrika|italdata).*/\d+_\d+\.\w+$", re.I),
    "2013": re.compile(r"(Bmk|Itd)\.\w+$|crossmatch(train|test).*/\d+_[LR]\d_\d+\.\w+$", re.I),
    "2015": re.compile(r"crossmatch/.*/\d+_[LR]\d_\d+\.\w+$", re.I),
}
# Matches a LivDet competition year in a directory name, unless the year is part of a date.
_YEAR_PATTERN = re.compile(
    r"(?<!\d)(?<!\d\d[-_.]\d\d[-_.])20(?:09|1[13579]|2[13])(?!\d|[-_.](?:0\d|1[0-2])(?!\d))"
)
_LIVDET_YEAR_PATTERN = re.compile(r"liv[\W_]?det[\W_]*(20\d\d)", re.I)
# The spoof material directory names. In LivDet 2009, material directories are siblings of the live directory
# and have no Spoof parent directory.
_MATERIALS = {"bodydouble", "ecoflex", "gelatin", "latex", "liquidecoflex", "modasil", "oomoo", "playdoh"}
_MATERIALS |= {"rtv", "silgum", "silicone", "woodglue"}


class _SensorDirectory(NamedTuple):
    """The consecutive path components `parts[start:end]` that name the sensor and the split."""

    start: int
    end: int
    split: str
    # The competition years in the deepest path component of `parts[:end]` that contains a year.
    years: list[str]


class _Label(NamedTuple):
    live: bool
    material: str


class _Identifiers(NamedTuple):
    subject: str = ""
    finger: str = ""
    clip: str = ""


def list_records(files: Sequence[SourceFile], config: str) -> RecordListing:
    """Select the images of one year and sensor, and parse their labels and IDs from their paths.

    Args:
        files: The source's files, with zips expanded.
        config: A key of `LIVDET.configs`, such as "2013_biometrika".

    Returns:
        The listing, which is empty if `files` has no image of `config`.

    Raises:
        UserError: If an image is duplicated, or is in neither a class directory nor a material directory.
    """
    year, sensor = config.split("_", 1)
    find_directory = functools.cache(functools.partial(_find_sensor_directory, sensor=normalize_name(sensor)))
    images: dict[tuple[str, ...], SourceFile] = {}
    records = []
    unlabeled_paths = []
    for file in files:
        directory = find_directory(file.parts[:-1])
        if not (directory and file.is_image and _matches_year(file, directory, year)):
            continue
        key = (directory.split, *file.parts[directory.end :])
        if key in images:
            images[key] = select_unique_file(images[key], file)
            continue
        images[key] = file
        path = "/".join(file.parts[directory.start :])
        label = _parse_label(file.parts[directory.end : -1])
        if label is None:
            unlabeled_paths.append(path)
            continue
        identifiers = _parse_identifiers(path, config, directory.split, label)
        record = Record(
            path=path,
            live=label.live,
            split=directory.split,
            subject=identifiers.subject,
            finger=identifiers.finger,
            clip=identifiers.clip,
            sensor=config,
            attack_type=label.material,
            load=file.read,
        )
        records.append(record)
    if unlabeled_paths:
        raise UserError(
            f"No directory gives the class of {format_truncated_list(unlabeled_paths)}. "
            "Put each image under Live or Spoof, or remove it."
        )
    image_files = list(images.values())
    is_identified = any(_is_livdet_path(file, year) for file in image_files[:20])
    return RecordListing(records, image_files, is_identified=is_identified)


def _find_sensor_directory(parts: tuple[str, ...], sensor: str) -> _SensorDirectory | None:
    """Return the path components that name `sensor` and a split, or None.

    Components are matched by name and not by depth, because extracting a zip can repeat a directory.
    """
    pattern = re.compile(rf"(?:livdet\d*)?(?P<sensor>{sensor})?(?P<split>(?:train|test)(?:ing)?)?")
    match_by_depth = {}
    for depth, name in enumerate(parts):
        match = pattern.fullmatch(normalize_name(name))
        if match and any(match.groups()):
            match_by_depth[depth] = match
    sensor_depth = max((depth for depth, match in match_by_depth.items() if match["sensor"]), default=None)
    if sensor_depth is None:
        return None
    if sensor_depth > 0 and is_class_name(parts[sensor_depth - 1]):
        # A subdirectory of a class directory, as in spoof/digital, is an attack type and not a sensor.
        return None
    start = sensor_depth
    while start - 1 in match_by_depth:
        start -= 1
    end = sensor_depth
    while end in match_by_depth:
        end += 1
    split_names = [
        match["split"] for depth, match in match_by_depth.items() if match["split"] and depth < end
    ]
    if not split_names:
        return None
    years = next(filter(None, map(_YEAR_PATTERN.findall, reversed(parts[:end]))), [])
    # `parts[0]` is the name of the source directory or zip, which `Record.path` omits.
    return _SensorDirectory(max(start, 1), end, SPLIT_ALIASES[split_names[-1]], years)


def _matches_year(file: SourceFile, directory: _SensorDirectory, year: str) -> bool:
    """Return False if a directory name, even above the source, or the naming scheme implies another year."""
    stated_years = directory.years or _LIVDET_YEAR_PATTERN.findall(file.location)[-1:]
    if stated_years and year not in stated_years:
        return False
    path = "/".join(file.parts)
    implied_year = next((key for key, pattern in _PATH_PATTERN_BY_YEAR.items() if pattern.search(path)), year)
    # CrossMatch has the same file naming scheme in 2013 and 2015, so `stated_years` overrides `implied_year`
    # for those two years.
    return implied_year == year or (stated_years == [year] and {implied_year, year} == {"2013", "2015"})


def _is_livdet_path(file: SourceFile, year: str) -> bool:
    """Return whether the path names LivDet and `year`, or uses the distinctive naming scheme of 2013."""
    path = "/".join((file.location, *file.parts))
    return year in _LIVDET_YEAR_PATTERN.findall(path) or bool(re.search(_PERSON_HAND_PATTERN, path))


@functools.lru_cache(maxsize=64)
def _parse_label(parts: tuple[str, ...]) -> _Label | None:
    """Parse the directory names below the sensor directory. The first must be a class or a material."""
    names = [normalize_name(name) for name in parts]
    if not names or not (names[0] in CLASS_ALIASES or names[0] in _MATERIALS):
        return None
    if CLASS_ALIASES.get(names[0]):
        return _Label(live=True, material="")
    materials = (name for name in names if name not in CLASS_ALIASES and not name[:1].isdigit())
    return _Label(live=False, material=next(materials, ""))


def _parse_identifiers(path: str, config: str, split: str, label: _Label) -> _Identifiers:
    """Parse the subject, finger and clip IDs. All are empty if `path` violates the scheme of `config`."""
    match = re.search(_SENSOR_SPECS[config].path_pattern, path)
    if match is None:
        return _Identifiers()
    year = config[:4]
    groups = match.groupdict()
    if "person" in groups or "id" in groups:
        subject = groups.get("id") or f"{year}-{int(groups['person']):03d}"
        finger = f"{subject}-{groups['finger']}" if groups["finger"] else ""
    else:
        finger = f"{year}-{split}-{int(groups['finger']):03d}"
        subject = finger
    category = label.material or ("live" if label.live else "spoof")
    clip = f"{split}/{category}/{groups['capture']}" if "capture" in groups else ""
    return _Identifiers(subject, finger, clip)


LIVDET = BenchmarkDataset(
    name="livdet",
    version="1.0.0",
    description="Live and spoof fingerprints from the LivDet competitions of 2009 to 2015, in grayscale.",
    homepage="https://livdet.org/registration.php",
    configs={
        name: BenchmarkConfig(
            f"LivDet {name[:4]}, {name[5:].replace('_', ' ').title()}.", 1, spec.expected_counts
        )
        for name, spec in _SENSOR_SPECS.items()
    },
    source_description=(
        "the zip or directory with that year's Training and Testing directories, or a directory of their zips"
    ),
    list_records=list_records,
    citation=read_citation("livdet"),
)
