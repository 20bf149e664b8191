"""A network as a detector file stores it, which can be read, hashed and written without JAX."""

import hashlib
import json
from typing import NamedTuple

import numpy as np

from lbpnet_jax.inference.backend import InferenceBackend
from lbpnet_jax.models.params import KEY_SEPARATOR, Params, flatten_params
from lbpnet_jax.stored_keys import MODEL_KEYS, deserialize_attributes


class StoredNetwork(NamedTuple):
    """A network's architecture and weights.

    Attributes:
        architecture: Its `ModelSpec`, as JSON.
        weights: Its float32 parameters, as `flatten_params` returns them.
    """

    architecture: str
    weights: dict[str, np.ndarray]

    @classmethod
    def from_params(cls, name: str, params: Params) -> "StoredNetwork":
        """Return the registered network `name`, with default options."""
        return cls(_serialize_default_architecture(name), flatten_params(params))

    @classmethod
    def from_jax_backend(cls, backend: InferenceBackend) -> "StoredNetwork":
        """Return the network that `backend` runs. Raises UserError if `backend` is an export's."""
        from lbpnet_jax.inference.jax_backend import get_jax_backend, serialize_architecture

        return cls(serialize_architecture(backend), flatten_params(get_jax_backend(backend).params))

    @property
    def name(self) -> str:
        """The network's key in the model registry."""
        return json.loads(self.architecture)["network"]

    @property
    def is_siamese(self) -> bool:
        return bool(json.loads(self.architecture)["embedding"])

    @property
    def has_default_options(self) -> bool:
        return self.architecture == _serialize_default_architecture(self.name)

    def create_jax_backend(self) -> InferenceBackend:
        from flax.traverse_util import unflatten_dict

        from lbpnet_jax.inference.jax_backend import JaxBackend
        from lbpnet_jax.models.spec import ModelSpec

        model = ModelSpec(**deserialize_attributes(json.loads(self.architecture), MODEL_KEYS))
        return JaxBackend(model, unflatten_dict(self.weights, sep=KEY_SEPARATOR))

    def compute_hash(self) -> str:
        digest = hashlib.sha256(self.architecture.encode())
        for name in sorted(self.weights):
            digest.update(name.encode())
            digest.update(self.weights[name].data)
        return digest.hexdigest()


def _serialize_default_architecture(name: str) -> str:
    return json.dumps({"network": name, "options": {}, "embedding": 0, "mirror_average": False})
