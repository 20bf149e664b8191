"""Tests that validation rejects unknown, invalid and unused config fields."""

import copy
import json
import re

import optax
import pytest

from lbpnet_jax.config import (
    SHIPPED_CONFIGS_DIRECTORY,
    apply_overrides,
    load_config,
    validate_config,
)
from lbpnet_jax.errors import UserError
from lbpnet_jax.experiments import run_directory
from lbpnet_jax.face.fusion_model import FaceFusionModel
from lbpnet_jax.models.model import NETWORKS, Architecture
from lbpnet_jax.training.recipe import validate_recipe_config

pytestmark = pytest.mark.unit


def write_config(directory, base, *statements):
    lines = [f"config = load_config({base!r}).unlock()", *statements, "return config"]
    path = directory / "experiment.py"
    header = "import optax\nfrom lbpnet_jax import load_config\ndef get_config():"
    path.write_text("\n    ".join([header, *lines]))
    return path


@pytest.mark.parametrize("path", sorted(SHIPPED_CONFIGS_DIRECTORY.glob("*.py")), ids=lambda path: path.stem)
def test_shipped_config_is_valid(path):
    validate_config(load_config(path))


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("config.optimizer.lr = 5.0", "no field optimizer.lr. Did you mean optimizer.learning_rate?"),
        ("config.train.epochs = 5", "no field train.epochs. Did you mean train.max_epochs?"),
        ("config.batch_size = 5", "no field batch_size. Did you mean train.batch_size?"),
        ("config.optimiser = {'name': 'adamw'}", "no field optimiser.name. Did you mean optimizer.name?"),
        ("config.threshold.xyz = 1", "Choose from: threshold.rule, threshold.value."),
        ("config.optimizer = {'name': 'adamw'}", "lacks optimizer.learning_rate"),
        ("config.train.steps = None", "train.steps must be of type integer, not None"),
        ("config.train.steps = True", "train.steps must be of type integer, not True"),
        ("config.model.options = None", "model.options must be of type dict"),
        ("config.report.stress_full = (1,)", "report.stress_full must be of type list of strings"),
        ("config.augment.custom = 'flip'", "augment.custom must be a function"),
    ],
)
def test_invalid_field_in_a_config_file_is_rejected(tmp_path, statement, message):
    config = apply_overrides(load_config(write_config(tmp_path, "demo", statement)), {"seed": "1"})
    with pytest.raises(UserError, match=re.escape(message)):
        validate_config(config)


@pytest.mark.parametrize(
    ("base", "name", "value", "other_changes"),
    [
        ("face", "optimizer.learning_rate", 1e-5, {}),
        ("face", "optimizer.schedule", "cosine", {}),
        ("face", "optimizer.momentum", 0.5, {}),
        ("face", "optimizer.head_rate", 10.0, {}),
        ("face", "optimizer.warmup_steps", 5, {}),
        ("face", "train.precision", "bfloat16", {}),
        ("face", "data.margin", 0.5, {"data.resize": False}),
        ("face", "protocol.hold_out", "none", {"protocol.folds": 3}),
        ("face", "protocol.material", "latex", {}),
        ("face", "protocol.source", "a", {}),
        ("face", "protocol.fold", 1, {}),
        ("caffenet", "optimizer.gamma", 0.1, {}),
        ("caffenet", "threshold.value", 0.3, {}),
        ("caffenet", "threshold.rule", "held_out_live", {}),
        ("caffenet", "augment.distorted_patch", 20, {}),
        ("caffenet", "optimizer.decay_biases", True, {"optimizer.weight_decay": 0.0}),
        ("nlbpnet", "data.layout", "label/subject", {}),
        ("nlbpnet", "data.live_label", "1", {}),
        ("nlbpnet", "data.margin", 0.5, {}),
        ("nlbpnet", "data.finder", "cascade", {}),
        ("demo", "data.skip_corrupt", True, {}),
        ("demo", "optimizer.momentum", 0.5, {"optimizer.custom": optax.adam}),
        ("demo", "optimizer.name", "adamw", {"optimizer.custom": optax.adam}),
        ("demo", "optimizer.bias_rate", 2.0, {"optimizer.custom": optax.adam}),
        ("demo", "optimizer.learning_rate", 0.5, {"optimizer.custom": optax.adam(0.1)}),
        ("demo", "optimizer.learning_rate", 0.5, {"optimizer.custom_schedule": optax.constant_schedule(1)}),
    ],
)
def test_unused_field_is_rejected(base, name, value, other_changes):
    config = apply_overrides(load_config(base), {name: value} | other_changes)
    with pytest.raises(UserError, match=f"^{name} has no effect"):
        validate_config(config)


def test_unused_field_in_a_config_file_is_rejected(tmp_path):
    config = load_config(write_config(tmp_path, "face", "config.optimizer.learning_rate = 0.5"))
    with pytest.raises(UserError, match="learning_rate has no effect"):
        validate_config(config)


@pytest.mark.parametrize(
    ("base", "changes"),
    [
        ("nlbpnet", {"optimizer.name": "adamw"}),
        ("nlbpnet", {"optimizer.custom": optax.lion}),
        ("nlbpnet", {"optimizer.weight_decay": "0"}),
        ("finetune", {"optimizer.name": "ridge", "optimizer.frozen": ""}),
        ("face", {"data.crop": "none"}),
        ("fingerprint", {"data.name": "livdet/2011_biometrika"}),
    ],
)
def test_unused_inherited_field_is_accepted(base, changes):
    validate_config(copy.deepcopy(apply_overrides(load_config(base), changes)))


def test_config_file_field_unused_after_override_is_accepted(tmp_path):
    config = load_config(write_config(tmp_path, "nlbpnet", "config.optimizer.gamma = 0.5"))
    validate_config(apply_overrides(config, {"optimizer.schedule": "cosine"}))


def write_run_with_ignored_fields(workdir):
    config = load_config("face").unlock()
    config.optimizer.update(lr=5.0, momentum=0.5)
    (workdir / "config.json").write_text(json.dumps({"config": config.to_dict(), "data_fingerprint": ""}))


def test_stored_config_with_ignored_fields_is_valid(tmp_path):
    write_run_with_ignored_fields(tmp_path)
    validate_config(apply_overrides(load_config(tmp_path / "config.json"), {"data.source": "moved"}))


def test_run_matches_its_config_after_ignored_fields_are_removed(tmp_path):
    write_run_with_ignored_fields(tmp_path)
    run_directory.require_same_config(tmp_path, load_config("face"))


@pytest.mark.parametrize("name", ["optimizer.name", "threshold.rule"])
def test_invalid_config_field_choice_is_rejected(name):
    with pytest.raises(UserError, match=f"{name} cannot be 'other'. Choose from"):
        validate_config(apply_overrides(load_config("demo"), {name: "other"}))


def test_held_out_live_is_accepted_for_a_subclass_of_the_face_network(monkeypatch):
    class RenamedFaceModel(FaceFusionModel):
        pass

    monkeypatch.setitem(NETWORKS, "renamed", Architecture("Renamed", RenamedFaceModel))
    changes = {"model.network": "renamed", "threshold.rule": "held_out_live"}
    validate_recipe_config(apply_overrides(load_config("face"), changes))


def test_held_out_live_flag_is_rejected_for_the_generic_recipe():
    with pytest.raises(UserError, match="dinov2 does not support held_out_live"):
        validate_recipe_config(
            apply_overrides(load_config("face_crops"), {"threshold.rule": "held_out_live"})
        )


def test_held_out_live_in_a_config_file_is_rejected_for_the_generic_recipe(tmp_path):
    config = load_config(write_config(tmp_path, "face_crops", "config.threshold.rule = 'held_out_live'"))
    with pytest.raises(UserError, match="dinov2 does not support held_out_live"):
        validate_recipe_config(config)


def test_inherited_held_out_live_is_accepted_for_the_generic_recipe(tmp_path):
    validate_recipe_config(load_config(write_config(tmp_path, "face", "config.model.network = 'dinov2'")))
