"""Tests the hashing of a config's code fields."""

import copy
import dataclasses
import functools
import json
import sys

import optax
import pytest
from ml_collections import ConfigDict

from lbpnet_jax.config import apply_overrides, get_identifying_fields, load_config, serialize_config
from lbpnet_jax.errors import WorkdirConflictError
from lbpnet_jax.experiments.run_directory import require_same_config
from lbpnet_jax.user_code import describe_code_field

pytestmark = pytest.mark.unit

STRENGTH = 1
SOURCES = {
    "experiment.py": """\
import optax
from lbpnet_jax import load_config
from my_package.augment import brighten_image

def get_config():
    config = load_config("demo")
    config.augment.custom = brighten_image
    config.optimizer.custom = optax.adam
    return config
""",
    "my_package/__init__.py": "",
    "my_package/augment.py": """\
def brighten_image(key, image):
    from .constants import OFFSET

    return image + OFFSET
""",
    "my_package/constants.py": "OFFSET = 1\n",
}


@dataclasses.dataclass
class Brightness:
    offset: float

    def __call__(self, key, image):
        return image + self.offset


def create_config_closure(value):
    fields = ConfigDict({"offset": value})
    return lambda: fields.offset


BINDINGS = {
    "closure": lambda value: lambda key, image: image + value,
    "default": lambda value: lambda *, offset=value: offset,
    "partial": lambda value: functools.partial(max, value),
    "instance": Brightness,
    "method": lambda value: Brightness(value).__call__,
    "config": create_config_closure,
    "schedule": lambda value: optax.adam(optax.linear_schedule(value, 0, 9)),
    "multi_steps": lambda value: optax.MultiSteps(optax.adam(value), 2),
}


@pytest.fixture
def load_project(tmp_path):
    """A function that writes `SOURCES`, with one text replaced, to a new directory, and loads the config."""

    def load_edited_config(old="", new=""):
        directory = tmp_path / str(len(list(tmp_path.iterdir())))
        (directory / "my_package").mkdir(parents=True)
        for name, source in SOURCES.items():
            (directory / name).write_text(source.replace(old, new))
        config = load_config(directory / "experiment.py")
        del sys.modules["my_package"], sys.modules["my_package.augment"]
        return config

    return load_edited_config


@pytest.mark.parametrize("bind", BINDINGS.values(), ids=BINDINGS)
def test_code_description_depends_only_on_the_bound_value(bind):
    assert describe_code_field(bind(1)) == describe_code_field(bind(1)) != describe_code_field(bind(2))


def test_code_description_depends_on_global_of_nested_function(monkeypatch):
    def create_getter():
        return lambda: STRENGTH

    original = describe_code_field(create_getter)
    monkeypatch.setitem(globals(), "STRENGTH", 2)
    assert describe_code_field(create_getter) != original


def test_lambdas_in_one_file_have_different_descriptions():
    functions = [
        lambda image: image + 1,
        lambda image: image - 1,
    ]
    assert len(set(map(describe_code_field, functions))) == 2


def test_function_without_source_is_described_by_its_name():
    assert describe_code_field(eval("lambda: 1")).startswith("<lambda>@")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return", "# A comment.\n    return"),
        ("def brighten_image(key, image):", 'def brighten_image(key, image):\n    "A."'),
    ],
    ids=["comment", "docstring"],
)
def test_code_hash_ignores_comments_and_docstrings(load_project, old, new):
    assert get_identifying_fields(load_project(old, new)) == get_identifying_fields(load_project())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("import optax", "import optax, os"),
        ("image + OFFSET", "image - OFFSET"),
        ("OFFSET = 1", "OFFSET = 2"),
    ],
    ids=["config", "helper", "lazy_import"],
)
def test_code_hash_depends_on_every_source_file(load_project, old, new):
    edited = get_identifying_fields(load_project(old, new))
    original = get_identifying_fields(load_project())
    assert all(edited[name] != original[name] for name in ("augment.custom", "optimizer.custom"))


def test_copied_config_has_the_same_code_hash(load_project):
    config = load_project()
    assert get_identifying_fields(copy.deepcopy(apply_overrides(config, {}))) == get_identifying_fields(
        config
    )


def write_run_config(workdir, config, description):
    tree = serialize_config(config)
    tree["augment"]["custom"] = description
    (workdir / "config.json").write_text(json.dumps({"config": tree, "data_fingerprint": ""}))


def test_legacy_description_matches_by_function_name(load_project, tmp_path):
    config = load_project()
    write_run_config(tmp_path, config, "brighten_image 0123456789abcdef")
    require_same_config(tmp_path, config)


@pytest.mark.parametrize("description", ["darken 0123456789abcdef", "brighten_image@0123456789abcdef"])
def test_mismatched_code_description_raises_workdir_conflict(load_project, tmp_path, description):
    config = load_project()
    write_run_config(tmp_path, config, description)
    with pytest.raises(WorkdirConflictError, match=r"augment\.custom was"):
        require_same_config(tmp_path, config)
