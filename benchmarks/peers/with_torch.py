"""The PyTorch peer, tuned with channels-last memory format, fused SGD and optionally torch.compile."""

import torch
from safetensors.torch import load_file, save_file
from torch import nn
from torch.nn import functional

from benchmarks.peers import layer_specs
from benchmarks.peers.torch_backbones import BACKBONES


class TorchPeer:
    """Trains and scores the network that `WorkerSettings` describe.

    Attributes:
        model: The PyTorch module.
    """

    def __init__(self, settings):
        torch.manual_seed(0)
        torch.backends.cudnn.benchmark = True
        workload = settings.workload
        self._workload = workload
        self._device = settings.device
        self._precision = settings.precision
        self._optimizer = None
        if workload.is_frozen:
            self.model = BACKBONES[workload.network](workload.options, workload.size)
        else:
            self.model = LayerSequence(layer_specs.list_layers(workload), settings.use_fast_lrn)
        with torch.no_grad():  # One forward pass initializes the lazy layers.
            images = torch.zeros(
                1, workload.crop_size, workload.crop_size, workload.channels, dtype=torch.uint8
            )
            self.model(self._preprocess_images(images), [])
        self.model.to(self._device, memory_format=torch.channels_last)
        if settings.contender == "compiled":
            # The "reduce-overhead" mode of torch.compile uses CUDA graphs.
            mode = "reduce-overhead" if self._device == "cuda" else None
            self._compute_loss = torch.compile(self._compute_loss, dynamic=False, mode=mode)
            self._compute_outputs = torch.compile(self._compute_outputs, dynamic=False, mode=mode)

    def train_step(self, images, labels):
        if self._optimizer is None:
            self._optimizer = self._create_optimizer()
            self.model.train()
            _set_tensorfloat32(self._precision != "float32")
        crops = self._copy_to_device(layer_specs.crop_center(images, self._workload.crop_size))
        self._optimizer.zero_grad()
        self._compute_loss(crops, self._copy_to_device(labels)).backward()
        self._optimizer.step()

    def score_images(self, images):
        if self.model.training:
            self.model.eval()
            _set_tensorfloat32(False)
        with torch.inference_mode():
            crops = self._copy_to_device(layer_specs.crop_center(images, self._workload.crop_size))
            return self._compute_outputs(crops).cpu().numpy()

    def synchronize_device(self):
        if self._device == "cuda":
            torch.cuda.synchronize()

    def save_weights(self, path):
        save_file({name: tensor.contiguous() for name, tensor in self.model.state_dict().items()}, path)

    def load_weights(self, path):
        self.model.load_state_dict(load_file(path))

    def _create_optimizer(self):
        return torch.optim.SGD(
            self.model.parameters(),
            lr=self._workload.learning_rate,
            momentum=0.9,
            weight_decay=self._workload.weight_decay,
            fused=True,
        )

    def _copy_to_device(self, array):
        return torch.from_numpy(array).contiguous().to(self._device, non_blocking=True)

    def _preprocess_images(self, images):
        if layer_specs.is_lbp_network(self._workload):
            x = (
                sum(mask.to(torch.uint8) * value for value, mask in layer_specs.generate_lbp_bits(images))
                / 256
            )
        else:
            x = (images.expand(-1, -1, -1, 3) - 117.0) / 58
        return x.permute(0, 3, 1, 2)

    def _compute_outputs(self, images):
        outputs = self.model(self._preprocess_images(images), None)
        if self._workload.mirror_average:
            return (outputs + self.model(self._preprocess_images(images.flip(2)), None)) / 2
        return outputs

    def _compute_loss(self, images, labels):
        auxiliary_logits = []
        with torch.autocast(self._device, torch.bfloat16, enabled=self._precision == "bfloat16"):
            outputs = self.model(self._preprocess_images(images), auxiliary_logits).float()
        if self._workload.embedding:
            references, live_probes, spoof_probes = outputs.chunk(3)
            live_distances = functional.pairwise_distance(references, live_probes)
            spoof_distances = functional.pairwise_distance(references, spoof_probes)
            return (live_distances.square() + (1 - spoof_distances).relu().square()).mean() / 4
        auxiliary_loss = sum(functional.cross_entropy(logits.float(), labels) for logits in auxiliary_logits)
        return functional.cross_entropy(outputs, labels) + layer_specs.AUXILIARY_LOSS_WEIGHT * auxiliary_loss


def _set_tensorfloat32(is_enabled):
    torch.backends.cudnn.allow_tf32 = is_enabled
    torch.backends.cuda.matmul.allow_tf32 = is_enabled


class LayerSequence(nn.Module):
    """Applies layer specs in order. Auxiliary heads append to `auxiliary_logits`, unless it is None."""

    def __init__(self, layers, use_fast_lrn):
        super().__init__()
        self.layers = nn.ModuleList(_create_module(layer, use_fast_lrn) for layer in layers)

    def forward(self, x, auxiliary_logits):
        for layer in self.layers:
            if not isinstance(layer, LayerSequence):
                x = layer(x)
            elif auxiliary_logits is not None:
                auxiliary_logits.append(layer(x, None))
        return x


class Concat(nn.Module):
    def __init__(self, branches, use_fast_lrn):
        super().__init__()
        self.branches = nn.ModuleList(LayerSequence(branch, use_fast_lrn) for branch in branches)

    def forward(self, x):
        return torch.cat([branch(x, None) for branch in self.branches], 1)


class Flatten(nn.Module):
    """Flattens in NHWC order, which needs no copy in channels-last memory format."""

    def forward(self, x):
        return x.permute(0, 2, 3, 1).flatten(1) if x.ndim == 4 else x


class BandedLRN(nn.LocalResponseNorm):
    """LRN with beta = 0.75, computed with a band matrix and square roots. It is faster than PyTorch's."""

    def forward(self, x):
        channels = torch.arange(x.shape[1], device=x.device)
        x = x.permute(0, 2, 3, 1)
        band_matrix = ((channels - channels[:, None]).abs() <= self.size // 2) * (self.alpha / self.size)
        inverse_root = torch.rsqrt(1 + (x * x) @ band_matrix)
        return (x * inverse_root * inverse_root.sqrt()).permute(0, 3, 1, 2)


def _create_module(layer, use_fast_lrn):
    if layer == layer_specs.RELU:
        return nn.ReLU(inplace=True)
    if isinstance(layer, layer_specs.Conv):
        return nn.LazyConv2d(layer.features, layer.size, layer.stride, layer.padding, groups=layer.groups)
    if isinstance(layer, layer_specs.Dense):
        return nn.Sequential(Flatten(), nn.LazyLinear(layer.features))
    if isinstance(layer, layer_specs.Pool):
        if not layer.size:
            return nn.AdaptiveAvgPool2d(1)
        pool_class = nn.AvgPool2d if layer.average else nn.MaxPool2d
        return pool_class(layer.size, layer.stride, layer.padding, ceil_mode=True)
    if isinstance(layer, layer_specs.LRN):
        lrn_class = BandedLRN if use_fast_lrn else nn.LocalResponseNorm
        return lrn_class(5, layer.alpha)
    if isinstance(layer, layer_specs.Dropout):
        return nn.Dropout(layer.rate)
    if isinstance(layer, layer_specs.Concat):
        return Concat(layer.branches, use_fast_lrn)
    return LayerSequence(layer.layers, use_fast_lrn)
