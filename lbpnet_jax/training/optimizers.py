"""Optimizers and learning-rate schedules, assembled from optax transformations."""

import functools
from collections.abc import Callable, Collection
from fnmatch import fnmatchcase
from typing import Any

import jax
import optax
from ml_collections import ConfigDict

from lbpnet_jax.data.messages import format_truncated_list
from lbpnet_jax.errors import UserError, get_choice
from lbpnet_jax.models.flax_adapter import MODULE, list_state_collections
from lbpnet_jax.models.params import Params

KeyPath = tuple[Any, ...]  # The pytree key path of a parameter, starting at the top-level layer.
# A pytree with the structure of `Params`, or a function that returns such a pytree.
PerParameter = Params | Callable[[Params], Params]


def inverse_schedule(learning_rate: float, gamma: float = 1e-4, power: float = 0.75) -> optax.Schedule:
    """Create Caffe's "inv" schedule, Eq. 6 of de Souza et al. (2017).

        schedule(k) = learning_rate * (1 + gamma * k) ** -power

    Args:
        learning_rate: The rate at step k = 0.
        gamma: The decay speed. The defaults of `gamma` and `power` are the paper's.
        power: The decay exponent.

    Returns:
        A function from the step to the learning rate.

    Examples:
        >>> schedule = inverse_schedule(0.01, gamma=1.0, power=0.5)
        >>> schedule(0), schedule(3)
        (0.01, 0.005)
    """
    return lambda step: learning_rate * (1 + gamma * step) ** -power


def caffe_sgd(
    schedule: optax.ScalarOrSchedule,
    *,
    momentum: float = 0.9,
    weight_decay: float = 0.0,
    rate_multipliers: PerParameter | None = None,
    decay_mask: PerParameter | None = None,
) -> optax.GradientTransformation:
    """Create Caffe's SGD solver.

    For a weight w with gradient g and velocity v, step k is:

        v <- momentum * v - schedule(k) * rate_multiplier * (g + weight_decay * w)
        w <- w + v

    The learning rate is inside the velocity. `optax.sgd` applies it outside, so the two differ whenever
    the rate changes.

    Args:
        schedule: The learning rate, or a function from the step to it.
        momentum: The decay of the velocity.
        weight_decay: The L2 coefficient.
        rate_multipliers: Caffe's `lr_mult` for each parameter, as a pytree or a function from the parameters
            to one. The default is 1.
        decay_mask: Whether each parameter has weight decay, in the same form. By default, all do.

    Returns:
        An optax optimizer.

    Examples:
        >>> optimizer = caffe_sgd(0.5, momentum=0.5, weight_decay=0.25)
        >>> params = {"w": jax.numpy.array(4.0)}
        >>> gradients = {"w": jax.numpy.array(1.0)}
        >>> state = optimizer.init(params)
        >>> for _ in range(2):
        ...     updates, state = optimizer.update(gradients, state, params)
        ...     params = optax.apply_updates(params, updates)
        ...     print(params["w"])
        3.0
        1.625
    """
    return optax.chain(
        optax.add_decayed_weights(weight_decay, mask=decay_mask),
        optax.identity() if rate_multipliers is None else _scale_updates_by_multipliers(rate_multipliers),
        optax.scale_by_learning_rate(schedule),
        optax.trace(momentum),
    )


# Maps each schedule name to a factory whose arguments are `config.optimizer` and the step count after
# warm-up.
SCHEDULES: dict[str, Callable[[ConfigDict, int], optax.Schedule]] = {
    "constant": lambda config, steps: optax.constant_schedule(config.learning_rate),
    "inv": lambda config, steps: inverse_schedule(config.learning_rate, config.gamma, config.power),
    "cosine": lambda config, steps: optax.cosine_decay_schedule(config.learning_rate, max(steps, 1)),
}


def create_schedule(config: ConfigDict, steps: int) -> optax.Schedule:
    """Return the schedule of `config.optimizer`, with a linear warm-up of at most half of `steps`."""
    warmup_steps = min(config.warmup_steps, steps // 2)
    schedule = config.custom_schedule
    if schedule is None:
        schedule = get_choice("optimizer.schedule", config.schedule, SCHEDULES)(config, steps - warmup_steps)
    if not warmup_steps:
        return schedule
    return optax.join_schedules(
        [lambda step: schedule(0) * (step + 1) / warmup_steps, schedule], [warmup_steps]
    )


def create_optimizer(
    config: ConfigDict, params: Params, *, heads: Collection[str], steps: int
) -> optax.GradientTransformationExtraArgs:
    """Create the optimizer that a config describes.

    Args:
        config: The section `config.optimizer`.
        params: The parameters, or their shapes.
        heads: The layers whose learning rate is multiplied by `config.head_rate`.
        steps: The length of the run.

    Returns:
        An optax optimizer that leaves frozen parameters unchanged.

    Raises:
        UserError: If the schedule, the custom optimizer or a freeze pattern is invalid.
    """

    def get_rate_multiplier(path: KeyPath, _: Any) -> float:
        head_multiplier = config.head_rate if path[0].key in heads else 1.0
        return head_multiplier * (config.bias_rate if path[-1].key == "bias" else 1.0)

    def has_weight_decay(path: KeyPath, _: Any) -> bool:
        return config.decay_biases or path[-1].key != "bias"

    schedule = create_schedule(config, steps)
    rate_multipliers = functools.partial(jax.tree.map_with_path, get_rate_multiplier)
    decay_mask = functools.partial(jax.tree.map_with_path, has_weight_decay)
    if config.custom is not None:
        optimizer = _create_custom_optimizer(config, schedule)
    elif config.name == "adamw":
        adamw = optax.adamw(schedule, config.momentum, weight_decay=config.weight_decay, mask=decay_mask)
        optimizer = optax.chain(adamw, _scale_updates_by_multipliers(rate_multipliers))
    else:
        optimizer = caffe_sgd(
            schedule,
            momentum=config.momentum,
            weight_decay=config.weight_decay,
            rate_multipliers=rate_multipliers,
            decay_mask=decay_mask,
        )
    optimizer = optax.with_extra_args_support(optimizer)
    freeze_mask = create_freeze_mask(config.frozen, params)
    if any(jax.tree.leaves(freeze_mask)):
        return optax.selective_transform(optimizer, freeze_mask=freeze_mask)
    return optimizer


def create_freeze_mask(patterns: str, params: Params) -> Params:
    """Return a pytree that is True for each frozen parameter.

    Args:
        patterns: Comma-separated glob patterns of layer names, as in `optimizer.frozen`.
        params: The parameters, or their shapes. An adapted Flax module's state is always frozen.

    Raises:
        UserError: If a pattern matches no layer, or if every parameter is frozen.
    """
    globs = [pattern.strip() for pattern in patterns.split(",") if pattern.strip()]
    paths = [path for path, _ in jax.tree.leaves_with_path(params)]
    for glob in globs:
        if not any(_is_matching_path(path, glob) for path in paths):
            layer_names = dict.fromkeys(_format_path(path[:-1]) for path in paths)
            raise UserError(
                f"optimizer.frozen has {glob}, which matches no layer. "
                f"The layers are: {format_truncated_list(layer_names, 12)}."
            )

    def is_frozen(path: KeyPath, _: Any) -> bool:
        is_state = path[0].key == MODULE and path[1].key in list_state_collections(params)
        return is_state or any(_is_matching_path(path, glob) for glob in globs)

    mask = jax.tree.map_with_path(is_frozen, params)
    if all(jax.tree.leaves(mask)):
        raise UserError(f"optimizer.frozen={patterns} leaves nothing to train.")
    return mask


def _is_matching_path(path: KeyPath, glob: str) -> bool:
    name = _format_path(path)
    return fnmatchcase(name, glob) or fnmatchcase(name, f"{glob}/*")


def _format_path(path: KeyPath) -> str:
    return jax.tree_util.keystr(path, simple=True, separator="/")


def _scale_updates_by_multipliers(multipliers: PerParameter) -> optax.GradientTransformation:
    def scale_updates(updates: Any, _: Any) -> Any:
        tree = multipliers(updates) if callable(multipliers) else multipliers
        return jax.tree.map(lambda multiplier, update: multiplier * update, tree, updates)

    return optax.stateless(scale_updates)


def _create_custom_optimizer(config: ConfigDict, schedule: optax.Schedule) -> optax.GradientTransformation:
    if not callable(config.custom) and (config.warmup_steps or config.custom_schedule):
        raise UserError(
            "optimizer.custom would ignore optimizer.warmup_steps and optimizer.custom_schedule. Set it to a "
            "function from a schedule to an optimizer, such as optax.adam, or unset those fields."
        )
    optimizer = config.custom(schedule) if callable(config.custom) else config.custom
    if isinstance(optimizer, optax.MultiSteps):
        return optimizer.gradient_transformation()
    if not isinstance(optimizer, optax.GradientTransformation):
        raise UserError("optimizer.custom must be an optax optimizer, or a function from a schedule to one.")
    return optimizer
