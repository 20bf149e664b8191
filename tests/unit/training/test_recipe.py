import functools

import pytest

from lbpnet_jax.config import SHIPPED_CONFIGS_DIRECTORY, apply_overrides, load_config
from lbpnet_jax.data.records import Record
from lbpnet_jax.errors import UserError
from lbpnet_jax.face.fusion_model import EnsembleFusionModel, FaceFusionModel
from lbpnet_jax.face.score_fusion import FusionFineTuner, FusionProbeTrainer
from lbpnet_jax.face.source_fusion import SourceFusionTrainer
from lbpnet_jax.fingerprint.model import ForegroundResNet
from lbpnet_jax.fingerprint.recipe import FingerprintProbeTrainer
from lbpnet_jax.models.model import NETWORKS, Architecture
from lbpnet_jax.training.recipe import create_recipe
from lbpnet_jax.training.view_store import ViewStore

pytestmark = pytest.mark.unit

ONE_BLOCK = {"model.options.blocks": 1}


class CustomFaceModel(FaceFusionModel):
    pass


class CustomEnsembleModel(EnsembleFusionModel):
    pass


class CustomFingerprintModel(ForegroundResNet):
    pass


@functools.cache
def create_builtin_recipe(name):
    return create_recipe(load_config(name))


@pytest.mark.parametrize("name", sorted(path.stem for path in SHIPPED_CONFIGS_DIRECTORY.glob("*.py")))
def test_builtin_config_builds_a_network_with_its_classifiers(name):
    recipe = create_builtin_recipe(name)
    assert set(recipe.model.create_network().classifiers) <= set(recipe.shapes)


@pytest.mark.parametrize("name", ["face", "face_crops", "fingerprint"])
@pytest.mark.parametrize(("live_count", "spoof_count"), [(5900, 100), (300, 30_000)])
def test_recommended_config_samples_every_record_of_imbalanced_classes(name, live_count, spoof_count):
    recipe = create_builtin_recipe(name)
    records = [
        Record(str(index), index < live_count, source="ab"[index % 10 == 0])
        for index in range(live_count + spoof_count)
    ]
    examples = recipe.create_examples(ViewStore(recipe.preprocessing, ["image"]), records)
    assert examples.count_unused_records(recipe.count_steps(examples) * recipe.config.train.batch_size) == 0


@pytest.mark.parametrize(
    ("config_name", "changes", "build", "trainer_class"),
    [
        ("face", ONE_BLOCK, CustomFaceModel, FusionProbeTrainer),
        ("face", ONE_BLOCK, CustomEnsembleModel, SourceFusionTrainer),
        ("finetune", ONE_BLOCK, CustomFaceModel, FusionFineTuner),
        ("fingerprint", {}, CustomFingerprintModel, FingerprintProbeTrainer),
        ("fingerprint", {}, lambda: ForegroundResNet(stages=1), FingerprintProbeTrainer),
    ],
)
def test_subclass_under_a_new_name_inherits_the_trainer(
    config_name, changes, build, trainer_class, monkeypatch
):
    monkeypatch.setitem(NETWORKS, "custom", Architecture("Custom", build))
    recipe = create_recipe(apply_overrides(load_config(config_name), changes | {"model.network": "custom"}))
    assert type(recipe.trainer) is trainer_class


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("nlbpnet", {"train.step": "3"}, "Did you mean train.steps"),
        ("nlbpnet", {"train.steps": "many"}, "train.steps.*200"),
        ("nlbpnet", {"train.steps": "0"}, "train.steps must be from 1"),
        ("nlbpnet", {"optimizer.learning_rate": "nan"}, "learning_rate must be"),
        ("nlbpnet", {"model.network": "vgg"}, "expected one of lbpnet"),
        ("nlbpnet", {"model.network": "caffenet"}, "model.options.*caffenet|caffenet.*model.options"),
        ("nlbpnet", {"model.embedding": "25"}, "Siamese network needs"),
        ("nlbpnet", {"published": "nlbpent"}, "published cannot be"),
        ("nlbpnet", {"optimizer.head_rate": "-1"}, "head_rate must be"),
        ("nlbpnet", {"data.size": "8"}, "cannot take images of 8"),
        ("nlbpnet", {"optimizer.name": "ridge"}, "ridge needs a backbone"),
        ("face", {"optimizer.name": "sgd", "threshold.rule": "fixed"}, "would erase the backbone"),
        ("face_crops", {"optimizer.name": "sgd"}, "Set it below 0.1"),
        ("finetune", ONE_BLOCK | {"optimizer.frozen": "near"}, "Keep near,wide"),
        ("demo", {"optimizer.frozen": "conv9"}, "matches no layer"),
        ("face", {"optimizer.frozen": "near"}, "optimizer.frozen"),
        ("demo", {"optimizer.custom": "adam"}, "optimizer.custom"),
        ("demo", {"model.options.depth": "3"}, "no option depth"),
    ],
)
def test_invalid_config_is_rejected_before_reading_data(name, changes, message):
    with pytest.raises(UserError, match=message):
        create_recipe(apply_overrides(load_config(name), changes))
