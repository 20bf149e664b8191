"""Selects operation implementations and performance settings for a CPU or an accelerator.

Operations use their plain definitions, which support every JAX transformation, except inside
`tuned_definitions`. The trainer and the JAX backend trace their programs in that context.
"""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

import jax

CompilerOptions = dict[str, str | int | bool]


class Tuning(NamedTuple):
    """A platform's batch sizes and compiler options. They affect results only through rounding.

    Attributes:
        scoring_batch_size: The number of images per device in scoring.
        feature_batch_size: The number of images per device when computing feature cache misses.
        max_steps_per_dispatch: The most training steps in one compiled call. With small batches, Python's
            dispatch overhead would leave an accelerator idle.
        get_microbatch_size: A function from `Network.cpu_chunk` to the microbatch size per device.
        use_tensor_parallelism: Whether `Network.wide_layers` are sharded across devices in training.
        options: XLA's compiler options.
        single_use_options: XLA's compiler options for a program that runs only once.
    """

    scoring_batch_size: int
    feature_batch_size: int
    max_steps_per_dispatch: int
    get_microbatch_size: Callable[[int], int]
    use_tensor_parallelism: bool
    options: CompilerOptions
    single_use_options: CompilerOptions


CPU = Tuning(
    scoring_batch_size=32,
    feature_batch_size=2,
    max_steps_per_dispatch=1,
    get_microbatch_size=lambda cpu_chunk: cpu_chunk,
    use_tensor_parallelism=True,
    options={
        # In JAX 0.10, `cse_barrier_expander` removes the optimization barriers that `materialize_array`
        # inserts.
        "xla_disable_hlo_passes": "cse_barrier_expander",
        "xla_cpu_prefer_vector_width": 512,
    },
    # Compilation is 30 times slower at XLA's default optimization level than at level 1.
    single_use_options={"xla_backend_optimization_level": 1},
)
ACCELERATOR = Tuning(
    scoring_batch_size=256,
    feature_batch_size=32,
    max_steps_per_dispatch=25,
    get_microbatch_size=lambda cpu_chunk: sys.maxsize,
    use_tensor_parallelism=False,
    options={},
    single_use_options={},
)

# Unlike a ContextVar, a JAX user context is part of jit's cache key, so changing it forces a new trace.
_force_plain_definitions = jax.make_user_context(default_value=False)
_allow_tuned_definitions = jax.make_user_context(default_value=False)


def get_tuning() -> Tuning:
    """Return the settings for JAX's default backend, or `ACCELERATOR` inside `plain_definitions`."""
    is_cpu = not _force_plain_definitions.value and jax.default_backend() == "cpu"
    return CPU if is_cpu else ACCELERATOR


def compiler_options() -> CompilerOptions:
    """Return the XLA options that compile `tuned_definitions` to the fastest code on this platform.

    Returns:
        A new dict, to pass as `jax.jit(..., compiler_options=...)`.
    """
    return dict(get_tuning().options)


def override_on_cpu[**P, T](cpu_function: Callable[P, T]) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Return a decorator that substitutes `cpu_function` on a CPU, inside `tuned_definitions`."""

    def decorate_function(plain_function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(plain_function)
        def dispatch_call(*args: P.args, **kwargs: P.kwargs) -> T:
            function = cpu_function if _is_cpu_override_enabled() else plain_function
            return function(*args, **kwargs)

        return dispatch_call

    return decorate_function


@contextlib.contextmanager
def tuned_definitions() -> Iterator[None]:
    """Enable the CPU implementations of convolution, max pooling and LRN, as a `with` block or a decorator.

    They are faster on a CPU, and have custom VJPs, so `jax.jvp` and `jax.hessian` do not apply to them.
    Compile them with `compiler_options()`. On an accelerator, this context has no effect.
    """
    with _allow_tuned_definitions(True):
        yield


@contextlib.contextmanager
def plain_definitions() -> Iterator[None]:
    """Disable the CPU implementations within a `with` block, whether or not `tuned_definitions` is active.

    Operations then trace to standard JAX primitives, as on an accelerator, with no loops or custom VJPs.
    A network needs this only to apply forward-mode differentiation inside the trainer or a detector.
    """
    with _force_plain_definitions(True):
        yield


def _is_cpu_override_enabled() -> bool:
    return _allow_tuned_definitions.value and get_tuning() is CPU
