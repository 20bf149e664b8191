"""Loads Minivision's Silent-Face weights from their PyTorch files, without PyTorch."""

from lbpnet_jax.models.params import Params, PretrainedParams
from lbpnet_jax.models.pretrained.downloads import fetch_weights
from lbpnet_jax.models.pretrained.hub_layouts import (
    Tensors,
    compute_batch_norm_affine,
    fold_batch_norm,
    list_batch_norms,
)
from lbpnet_jax.models.pretrained.sources import WEIGHTS
from lbpnet_jax.models.pretrained.torch_file import read_tensors


def load_silent_face() -> PretrainedParams:
    """Fetch and convert the weights of both MiniFASNets.

    Returns:
        The parameters under "near" and "wide", and the provenance of the two files.

    Raises:
        UserError: If a file cannot be downloaded, or has the wrong checksum.
    """
    params = {}
    files = []
    for view in ("near", "wide"):
        weights = fetch_weights(WEIGHTS[f"silent_face_{view}"])
        params[view] = _convert_state_dict(read_tensors(weights.path.read_bytes()))
        files.append(weights.provenance)
    return PretrainedParams(params, files)


def _convert_state_dict(tensors: Tensors) -> Params:
    tensors = {name.removeprefix("module."): array for name, array in tensors.items()}
    params: Params = {}
    for norm_name in list_batch_norms(tensors):
        parent_name, _, local_name = norm_name.rpartition(".")
        if local_name in ("bn1", "bn2"):
            # In a squeeze-and-excitation block, bn1 and bn2 normalize the outputs of fc1 and fc2.
            conv_name = f"{parent_name}.fc{local_name[-1]}"
            params[conv_name] = fold_batch_norm(tensors, conv_name, norm_name)
        elif parent_name:
            params[parent_name] = fold_batch_norm(tensors, f"{parent_name}.conv", norm_name)
            if f"{parent_name}.prelu.weight" in tensors:
                params[f"{parent_name}.prelu"] = {"slope": tensors[f"{parent_name}.prelu.weight"]}
    # The weights were trained on BGR images, so reverse the first kernel's input channels.
    params["conv1"]["kernel"] = params["conv1"]["kernel"][:, :, ::-1].copy()
    # Fold the final linear, batch norm and linear layers into one dense layer.
    scale, shift = compute_batch_norm_affine(tensors, "bn")
    classifier_kernel = tensors["prob.weight"].T
    params["classes"] = {
        "kernel": tensors["linear.weight"].T * scale @ classifier_kernel,
        "bias": shift @ classifier_kernel,
    }
    return params
