"""The Caffe 1.0 peer, on a CPU. Caffe has no LBP layer, so NumPy computes the codes."""

import tempfile
from pathlib import Path

import caffe
import numpy as np
from caffe import layers as caffe_layers

from benchmarks.peers import layer_specs

_WEIGHT_FILLER = {"type": "xavier"}


class CaffePeer:
    """Trains and scores a `Workload`'s network. It has the same methods as `TorchPeer`."""

    def __init__(self, workload):
        self._workload = workload
        self._solver = None
        self._inference_net = None

    def train_step(self, images, labels):
        inputs = self._preprocess_images(images)
        if self._solver is None:
            self._solver = self._create_solver(inputs.shape)
        self._solver.net.blobs["data"].data[...] = inputs
        self._solver.net.blobs["labels"].data[...] = labels
        self._solver.step(1)

    def score_images(self, images):
        inputs = self._preprocess_images(images)
        net = self._get_inference_net()
        net.blobs["data"].reshape(*inputs.shape)
        net.blobs["data"].data[...] = inputs
        return net.forward()["outputs"].copy()

    def synchronize_device(self):
        """Do nothing, because Caffe's CPU calls are synchronous."""

    def save_weights(self, path):
        self._solver.net.save(path)

    def load_weights(self, path):
        self._get_inference_net().copy_from(path)

    def _preprocess_images(self, images):
        images = layer_specs.crop_center(images, self._workload.crop_size)
        if layer_specs.is_lbp_network(self._workload):
            bits = layer_specs.generate_lbp_bits(images)
            x = sum(mask.view(np.uint8) * np.uint8(value) for value, mask in bits) / np.float32(256)
        else:
            x = np.broadcast_to((images - np.float32(117)) / 58, (*images.shape[:3], 3))
        return x.transpose(0, 3, 1, 2)

    def _get_inference_net(self):
        if self._inference_net is None:
            size = self._workload.crop_size
            inputs = self._preprocess_images(np.zeros((1, size, size, self._workload.channels), np.uint8))
            definition = self._create_net_spec(inputs.shape, is_training=False)
            self._inference_net = _load_from_prototxt(definition, lambda path: caffe.Net(path, caffe.TEST))
            if self._solver:
                self._inference_net.share_with(self._solver.net)
        return self._inference_net

    def _create_solver(self, input_shape):
        definition = caffe.proto.caffe_pb2.SolverParameter(
            net_param=self._create_net_spec(input_shape, is_training=True),
            base_lr=self._workload.learning_rate,
            weight_decay=self._workload.weight_decay,
            momentum=0.9,
            lr_policy="fixed",
            random_seed=0,
        )
        return _load_from_prototxt(definition, caffe.get_solver)

    def _create_net_spec(self, input_shape, is_training):
        spec = caffe.NetSpec()
        auxiliary_logits = [] if is_training else None
        spec.data = caffe_layers.Input(shape={"dim": list(input_shape)})
        spec.outputs = _add_layers(spec.data, layer_specs.list_layers(self._workload), auxiliary_logits)
        if not is_training:
            return spec.to_proto()
        spec.labels = caffe_layers.Input(shape={"dim": [input_shape[0]]})
        if self._workload.embedding:
            references, *probes = caffe_layers.Slice(spec.outputs, axis=0, ntop=3)
            _, *probe_labels = caffe_layers.Slice(spec.labels, axis=0, ntop=3)
            for index, probe in enumerate(probes):
                loss = caffe_layers.ContrastiveLoss(references, probe, probe_labels[index], loss_weight=0.5)
                spec[f"loss{index}"] = loss
        else:
            for index, logits in enumerate([spec.outputs, *auxiliary_logits]):
                weight = layer_specs.AUXILIARY_LOSS_WEIGHT if index else 1
                spec[f"loss{index}"] = caffe_layers.SoftmaxWithLoss(logits, spec.labels, loss_weight=weight)
        return spec.to_proto()


def _load_from_prototxt(message, load_file):
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory) / "prototxt"
        path.write_text(str(message))
        return load_file(str(path))


def _add_layers(x, layers, auxiliary_logits):
    """Add `layers` in sequence. Auxiliary heads append to `auxiliary_logits`, unless it is None."""
    for layer in layers:
        if not isinstance(layer, layer_specs.AuxiliaryHead):
            x = _add_layer(x, layer)
        elif auxiliary_logits is not None:
            auxiliary_logits.append(_add_layers(x, layer.layers, None))
    return x


def _add_layer(x, layer):
    if layer == layer_specs.RELU:
        return caffe_layers.ReLU(x, in_place=True)
    if isinstance(layer, layer_specs.Conv):
        return caffe_layers.Convolution(
            x,
            num_output=layer.features,
            kernel_size=layer.size,
            stride=layer.stride,
            pad=layer.padding,
            group=layer.groups,
            weight_filler=_WEIGHT_FILLER,
        )
    if isinstance(layer, layer_specs.Dense):
        return caffe_layers.InnerProduct(x, num_output=layer.features, weight_filler=_WEIGHT_FILLER)
    if isinstance(layer, layer_specs.Pool):
        method = int(layer.average)
        if not layer.size:
            return caffe_layers.Pooling(x, pool=method, global_pooling=True)
        return caffe_layers.Pooling(
            x, pool=method, kernel_size=layer.size, stride=layer.stride, pad=layer.padding
        )
    if isinstance(layer, layer_specs.LRN):
        return caffe_layers.LRN(x, alpha=layer.alpha)
    if isinstance(layer, layer_specs.Dropout):
        return caffe_layers.Dropout(x, dropout_ratio=layer.rate, in_place=True)
    return caffe_layers.Concat(*(_add_layers(x, branch, None) for branch in layer.branches))
