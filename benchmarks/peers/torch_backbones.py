"""The frozen backbones in PyTorch, with folded normalization parameters and resized position embeddings."""

import torch
from torch import nn
from torch.nn import functional

# The hidden channel count of each block of each stage, as in lbpnet_jax.face.silent_face.
V2_HIDDEN_WIDTHS = ((103, 13, 13, 13, 13), (231, 231, 52, 26, 77, 26, 26), (308, 26, 26))
V1_HIDDEN_WIDTHS = ((103, 13, 26, 13, 52), (231, 154, 52, 26, 52, 26, 26), (308, 26, 26))


class Bottleneck(nn.Module):
    def __init__(self, channels, width, stride):
        super().__init__()
        self.residual = nn.Sequential(
            nn.Conv2d(channels, width, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, stride, 1),
            nn.ReLU(inplace=True),
            nn.Conv2d(width, 4 * width, 1),
        )
        self.shortcut = nn.Identity() if channels == 4 * width else nn.Conv2d(channels, 4 * width, 1, stride)

    def forward(self, x):
        return self.residual(x).add_(self.shortcut(x)).relu_()


class ForegroundResNet(nn.Module):
    """Two ResNet-50 stages, pooled over the foreground. Pixels with the maximum value are background."""

    def __init__(self, options, size):
        super().__init__()
        stem = [nn.Conv2d(3, 64, 7, 2, 3), nn.ReLU(inplace=True)]
        stage1 = [nn.MaxPool2d(3, 2, 1), *(Bottleneck(channels, 64, 1) for channels in (64, 256, 256))]
        stage2 = [Bottleneck(256, 128, 2), *(Bottleneck(512, 128, 1) for _ in range(3))]
        self.stages = nn.ModuleList(nn.Sequential(*stage) for stage in (stem, stage1, stage2))
        self.head = nn.Linear(64 + 256 + 512 + 1, 2)

    def forward(self, x, auxiliary_logits):
        return self.head(self.extract_features(x))

    def extract_features(self, x):
        foreground_mask = (x[:, :1] < x[:, :1].amax((2, 3), keepdim=True)).to(x.dtype)
        features = []
        for stage in self.stages:
            x = stage(x)
            weights = functional.avg_pool2d(foreground_mask, foreground_mask.shape[2] // x.shape[2])
            features.append((x * weights).sum((2, 3)) / weights.sum((2, 3)))
        return torch.cat([*features, foreground_mask.mean((2, 3))], 1)


class TransformerBlock(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(384, 3 * 384)
        self.projection = nn.Linear(384, 384)
        self.mlp = nn.Sequential(nn.Linear(384, 1536), nn.GELU(), nn.Linear(1536, 384))

    def forward(self, x):
        query, key, value = self.qkv(_apply_layer_norm(x)).unflatten(2, (3, 6, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value)
        x = x + self.projection(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(_apply_layer_norm(x))


class DINOv2(nn.Module):
    def __init__(self, options, size):
        super().__init__()
        self.patch_embedding = nn.Conv2d(3, 384, 14, 14)
        self.head = nn.Linear(4 * 384, 2)
        self.blocks = nn.ModuleList(TransformerBlock() for _ in range(options.get("blocks", 8)))
        self.register_buffer("positions", torch.randn(1 + (size // 14) ** 2, 384))

    def forward(self, x, auxiliary_logits):
        features = [_apply_layer_norm(tokens)[:, 1:].mean(1) for tokens in self.compute_block_tokens(x)[-4:]]
        return self.head(torch.cat(features, 1))

    def compute_block_tokens(self, x):
        patches = self.patch_embedding(x).flatten(2).mT
        block_outputs = [functional.pad(patches, (0, 0, 1, 0)) + self.positions]
        for block in self.blocks:
            block_outputs.append(block(block_outputs[-1]))
        return block_outputs


class FaceFusionModel(DINOv2):
    def __init__(self, options, size):
        super().__init__(options, size)
        self.head = nn.Linear(8 * 384 + 1, 2)
        self.near = MiniFASNet(V2_HIDDEN_WIDTHS, use_squeeze_excitation=False)
        self.wide = MiniFASNet(V1_HIDDEN_WIDTHS, use_squeeze_excitation=True)

    def extract_features(self, image, near, wide):
        features = []
        for tokens in map(_apply_layer_norm, self.compute_block_tokens(image)[::-2][:4]):
            central_patches = tokens[:, 1:].unflatten(1, (16, 16))[:, 4:12, 4:12]
            features += [tokens[:, 0], central_patches.mean((1, 2))]
        pretrained_logit = (self.near(near) + self.wide(wide)) / 2
        return torch.cat([*features, pretrained_logit], 1)


class MiniFASBlock(nn.Module):
    def __init__(self, channels, hidden_width, output_width, stride, use_squeeze_excitation):
        super().__init__()
        self.layers = nn.Sequential(
            *_create_conv_prelu(channels, hidden_width, 1),
            *_create_conv_prelu(hidden_width, hidden_width, 3, stride, hidden_width),
            nn.Conv2d(hidden_width, output_width, 1),
        )
        self.is_residual = stride == 1
        self.gate = None
        if use_squeeze_excitation:
            self.gate = nn.Sequential(
                nn.AdaptiveAvgPool2d(1),
                nn.Conv2d(output_width, output_width // 4, 1),
                nn.ReLU(),
                nn.Conv2d(output_width // 4, output_width, 1),
                nn.Sigmoid(),
            )

    def forward(self, x):
        y = self.layers(x)
        if self.gate:
            y = y * self.gate(y)
        return x + y if self.is_residual else y


class MiniFASNet(nn.Sequential):
    def __init__(self, hidden_widths, use_squeeze_excitation):
        layers = [*_create_conv_prelu(3, 32, 3, 2), *_create_conv_prelu(32, 32, 3, 1, 32)]
        channels = 32
        for stage_widths, output_width in zip(hidden_widths, (64, 128, 128), strict=True):
            for index, hidden_width in enumerate(stage_widths):
                stride = 2 if index == 0 else 1
                has_gate = use_squeeze_excitation and index == len(stage_widths) - 1
                layers.append(MiniFASBlock(channels, hidden_width, output_width, stride, has_gate))
                channels = output_width
        layers += _create_conv_prelu(128, 512, 1)
        super().__init__(*layers, nn.Conv2d(512, 512, 5, groups=512), nn.Flatten(), nn.Linear(512, 3))

    def forward(self, x):
        logits = super().forward(x)
        return logits[:, 1:2] - logits[:, ::2].logsumexp(1, keepdim=True)


def _create_conv_prelu(channels, features, size, stride=1, groups=1):
    return [nn.Conv2d(channels, features, size, stride, size // 2, groups=groups), nn.PReLU(features)]


def _apply_layer_norm(x):
    return functional.layer_norm(x, x.shape[-1:], eps=1e-6)


# Maps `model.network` to a backbone class, whose constructor takes `model.options` and the image size.
BACKBONES = {"ridges": ForegroundResNet, "dinov2": DINOv2, "face": FaceFusionModel}
