"""An Orbax checkpointer that involves the calling process alone, whatever its index in a multi-host job."""

import asyncio
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import orbax.checkpoint as ocp
import tensorstore


class LocalNumpyHandler(ocp.type_handlers.NumpyHandler):
    """Writes Orbax's format from any process. The base class skips the write except on process 0."""

    async def serialize(
        self, values: Sequence[np.ndarray], infos: Sequence[Any], args: Any = None
    ) -> list[Any]:
        # Wait for every write, even after a failure. A late write would recreate the staging directory.
        writes = map(_write_array, values, infos, strict=True)
        errors = await asyncio.gather(*writes, return_exceptions=True)
        for error in filter(None, errors):
            raise error
        return []


def create_checkpointer() -> ocp.Checkpointer:
    process_index = jax.process_index()
    options = ocp.options.MultiprocessingOptions(primary_host=process_index, active_processes={process_index})
    registry = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, LocalNumpyHandler()),
        (jax.Array, ocp.type_handlers.ArrayHandler()),  # Orbax logs a warning if `jax.Array` has no handler.
    )
    handler = ocp.PyTreeCheckpointHandler(
        use_compression=False, multiprocessing_options=options, type_handler_registry=registry
    )
    return ocp.Checkpointer(handler, multiprocessing_options=options)


async def _write_array(array: np.ndarray, info: Any) -> None:
    await info.await_path_creation()
    spec = ocp.type_handlers.get_json_tspec_write(
        info, info.is_ocdbt_checkpoint, array.shape, array.shape, array.dtype, jax.process_index()
    )
    store = await tensorstore.open(spec, create=True, open=True, context=info.ts_context)
    await store.write(array, can_reference_source_data_indefinitely=True)
