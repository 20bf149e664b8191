"""Trains a detector from a recipe and a data set, and selects its threshold."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from lbpnet_jax import distributed
from lbpnet_jax.data import near_duplicates
from lbpnet_jax.data.audit import dataset_audit
from lbpnet_jax.data.audit.image_statistics import compute_image_statistics
from lbpnet_jax.data.images import read_image
from lbpnet_jax.data.preprocessing import Preprocessing, get_region_detector
from lbpnet_jax.data.records import Dataset, Record, Splits, subsample_records
from lbpnet_jax.data.splits.clip_frames import expand_clips_to_frames
from lbpnet_jax.errors import ReasonCode, Unassessable, UserError
from lbpnet_jax.evaluation.scorer import Scorer
from lbpnet_jax.evaluation.scores import ScoreSet
from lbpnet_jax.evaluation.validation_history import ValidationPoint, create_validation_point
from lbpnet_jax.experiments import evaluation_data, experiment_data, run_directory
from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.inference.detector import Detector
from lbpnet_jax.inference.image_hashes import write_image_hashes
from lbpnet_jax.stored_keys import WeightProvenance
from lbpnet_jax.training import screening
from lbpnet_jax.training.input_pipeline import ExampleStream
from lbpnet_jax.training.ood_fit import fit_ood_detector
from lbpnet_jax.training.recipe import Recipe
from lbpnet_jax.training.state import Checkpoint, TrainingResult
from lbpnet_jax.training.trainer import run_training_loop
from lbpnet_jax.training.validation import ValidationSchedule, Validator
from lbpnet_jax.training.view_store import ViewStore

STATISTICS_SAMPLE_SIZE = 100
MAX_STORED_REFERENCES = 64

_logger = logging.getLogger(__name__)


class FittedDetector(NamedTuple):
    """A trained detector, and what the report states about its training.

    Attributes:
        detector: The detector to test. On a benchmark data set, or without `data.content_checks`, its
            content checks are disabled.
        preprocessing: The preprocessing to save, with every input check.
        splits: The records, after frame expansion, simulation and screening.
        audit: The findings of the data audit.
        dev_scores: The scores of the validation split or, without one, of the training split.
        total_steps: The number of training steps.
        unused_record_count: The number of training records that no step sampled.
        losses: The loss at each step, or None for a linear probe.
        result: The trainer's result.
        validation_history: The validations during training, or None without `train.eval_every`.
        best_step: The step whose weights `train.keep_best` selected, or None without that field.
    """

    detector: Detector
    preprocessing: Preprocessing
    splits: Splits
    audit: dataset_audit.DatasetAudit
    dev_scores: ScoreSet
    total_steps: int
    unused_record_count: int
    losses: Float[np.ndarray, "steps"] | None
    result: TrainingResult
    validation_history: list[ValidationPoint] | None
    best_step: int | None


def fit_detector(recipe: Recipe, dataset: Dataset, content_hash: str, workdir: Path) -> FittedDetector:
    """Split and preprocess the data, train or resume, and select the threshold. Every host calls this.

    Args:
        recipe: The training procedure.
        dataset: The records to split.
        content_hash: The data set's hash, which the run's config.json records.
        workdir: The run directory, which the leader has locked.
    """
    config = recipe.config
    is_legacy_run = distributed.broadcast_from_leader(run_directory.is_legacy_run, workdir)
    split_data = (
        experiment_data.split_legacy_run_data if is_legacy_run else experiment_data.split_experiment_data
    )
    splits = split_data(dataset, config, recipe.allows_live_only)
    if config.train.eval_every and not splits.validation:
        raise UserError(
            f"train.eval_every={config.train.eval_every} needs a validation split, and the data has none. "
            "Set protocol.validation to a fraction of the training data, such as 0.2."
        )
    train_clips = splits.train if any(record.is_clip for record in splits.train) else ()
    splits = dataclasses.replace(splits, train=expand_clips_to_frames(splits.train))

    preprocessing = recipe.fit_preprocessing(splits.train)
    weight_files: list[WeightProvenance] = []
    # Skip the weight download if `is_legacy_run`, because the region detectors of release 0.1.0 have no
    # weight file.
    if not is_legacy_run:
        fetch_weights = get_region_detector(preprocessing).fetch_weights
        preprocessing, weight_files = distributed.run_leader_first(
            fetch_weights, preprocessing, config.data.finder
        )
    splits = recipe.extend_splits(splits, preprocessing)

    has_content_checks = config.data.content_checks and not dataset.is_benchmark
    train_preprocessing = preprocessing if has_content_checks else preprocessing.disable_content_checks()
    preprocessing = recipe.fit_scoring_checks(preprocessing, splits.train)
    test_preprocessing = preprocessing if has_content_checks else preprocessing.disable_content_checks()
    view_names = tuple(dict.fromkeys([*recipe.model.view_names, *recipe.image_variants]))
    with contextlib.closing(ViewStore(train_preprocessing, view_names)) as store:
        splits = screening.drop_unusable_records(splits, _preprocess_into_store(store, splits.train))
        if config.train.sampling == "same_finger_pairs":
            screening.require_references(splits)
        audit = dataset_audit.audit_dataset(dataset, splits)
        _logger.info("%s", dataset_audit.format_audit(audit))

        examples = recipe.create_examples(store, splits.train)
        total_steps = recipe.count_steps(examples)
        checkpoint, initial_files = recipe.restore_or_init_checkpoint(workdir, total_steps)
        if checkpoint.step:
            recorded_files = distributed.run_on_leader(run_directory.read_weight_files, workdir)
            initial_files = recorded_files or []
        weight_files = [*(file for file in weight_files if file not in initial_files), *initial_files]
        devices = [device.device_kind for device in jax.devices()]
        distributed.run_on_leader(
            run_directory.write_run_metadata, workdir, config, content_hash, devices, weight_files
        )

        _logger.info("Training %s on %d x %s.", recipe.model.network, len(devices), devices[0])
        validator = Validator(
            ValidationSchedule(config.train.eval_every, total_steps),
            config.train.keep_best,
            functools.partial(_evaluate_checkpoint, recipe, examples, splits, test_preprocessing),
        )
        if checkpoint.step < total_steps:
            checkpoint = recipe.trainer.shard_state(checkpoint)
            checkpoint = run_training_loop(
                recipe.trainer,
                checkpoint,
                examples,
                total_steps,
                workdir,
                config.train.checkpoint_seconds,
                validator,
            )
        checkpoint = validator.select_checkpoint(checkpoint)
        best_step = checkpoint.step if checkpoint.validation and validator.keep_best else None
        result = recipe.trainer.finalize_model(checkpoint, examples)
        losses = checkpoint.losses
        validation_history = checkpoint.validation.read_history() if checkpoint.validation else None
        del checkpoint  # Free the optimizer state in `checkpoint`, which is as large as the parameters.

        detector = _create_detector(recipe, result.backend, store, splits.train)
        detector = dataclasses.replace(detector, preprocessing=test_preprocessing)
        detector = _add_training_statistics(detector, splits.train)
        distributed.run_on_leader(write_image_hashes, detector, workdir)
        dev_count = len(splits.validation or splits.train)
        _logger.info("Scoring %d development and %d test images.", dev_count, len(splits.test))
        dev_records = splits.validation or train_clips
        scorer = Scorer(
            detector,
            dev_records or splits.train,
            map_shards=distributed.map_across_hosts,
            get_cached_crops=None if dev_records else store.load_regions,
        )
        dev_scores = scorer(scorer.probes)

    threshold = recipe.select_threshold(result, dev_scores)
    return FittedDetector(
        detector=dataclasses.replace(detector, threshold=threshold, weight_files=weight_files),
        preprocessing=preprocessing,
        splits=splits,
        audit=audit,
        dev_scores=dev_scores,
        total_steps=total_steps,
        unused_record_count=examples.count_unused_records(total_steps * config.train.batch_size),
        losses=losses,
        result=result,
        validation_history=validation_history,
        best_step=best_step,
    )


def _evaluate_checkpoint(
    recipe: Recipe,
    examples: ExampleStream,
    splits: Splits,
    preprocessing: Preprocessing,
    checkpoint: Checkpoint,
) -> ValidationPoint:
    """Score the validation split with the detector that the run would produce if it ended at `checkpoint`."""
    result = recipe.trainer.finalize_model(checkpoint, examples)
    detector = _create_detector(recipe, result.backend, examples.store, splits.train)
    detector = dataclasses.replace(detector, preprocessing=preprocessing)
    scorer = Scorer(detector, splits.validation, map_shards=distributed.map_across_hosts)
    scores = scorer(scorer.probes)
    return create_validation_point(checkpoint.step, scores, recipe.select_threshold(result, scores))


def _preprocess_into_store(store: ViewStore, records: Sequence[Record]) -> list[Unassessable | None]:
    """Preprocess `records` across hosts, and return each record's `Unassessable` error or None."""

    def add_records(local_records: Sequence[Record]) -> list[tuple[str, str] | None]:
        return [(error.code, str(error)) if error else None for error in store.add_records(local_records)]

    def deserialize_error(code: str, reason: str) -> Unassessable:
        return Unassessable(ReasonCode(code), reason)

    errors = distributed.map_across_hosts(add_records, records)
    return [deserialize_error(*error) if error else None for error in errors]


def _create_detector(
    recipe: Recipe, backend: InferenceBackend, store: ViewStore, records: Sequence[Record]
) -> Detector:
    """Build the detector, with the OOD check and the references that the training `records` determine."""
    ood_detector = None
    if get_region_detector(store.preprocessing).is_ood_check_needed(store.preprocessing):
        ood_detector = fit_ood_detector(recipe.model.create_network(), backend, store, records)
    detector = Detector(
        backend, store.preprocessing, ood_detector=ood_detector, clip_rule=recipe.get_clip_rule()
    )
    if recipe.config.train.sampling != "pairs":
        return detector
    references = subsample_records([record for record in records if record.live], MAX_STORED_REFERENCES)
    return dataclasses.replace(
        detector, references=detector.enroll_references(record.load() for record in references)
    )


def _add_training_statistics(detector: Detector, records: Sequence[Record]) -> Detector:
    """Add the image statistics and the hashes of the training `records`, which do not affect scores."""
    originals = subsample_records(
        [record for record in records if not record.original_path], STATISTICS_SAMPLE_SIZE
    )
    perceptual_hashes = near_duplicates.compute_perceptual_hashes(
        [record.thumbnail for record in records if record.thumbnail]
    )
    return dataclasses.replace(
        detector,
        image_statistics=compute_image_statistics(read_image(record.load()) for record in originals),
        exact_hashes=np.unique(evaluation_data.truncate_digests(record.digest for record in records)),
        perceptual_hashes=perceptual_hashes if len(perceptual_hashes) else None,
    )
