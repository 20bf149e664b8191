"""The recommended fingerprint detector: a linear probe on early ResNet-50 features of the foreground.

lbpnet train --config=fingerprint --config.data.source=my-fingerprints

It scores the segmented fingerprint at the sensor's native resolution, and rejects out-of-distribution images.
"""

from lbpnet_jax.config import base_config


def get_config():
    config = base_config()
    config.data.update(name="folder", crop="ridges", resize=False, size=320, channels=1)
    # Hold out a session instead of a source, because another source may use a different sensor, whose images
    # would be rejected as out of distribution.
    config.protocol.hold_out = "session"
    config.model.update(network="ridges", weights="timm/resnet50.a1_in1k", mirror_average=True)

    # `distorted_patch` adds a 224-pixel patch per image and epoch, for robustness to partial, overexposed or
    # blurred fingerprints.
    config.augment.update(mirror=True, distorted_patch=224)
    config.train.update(steps=1_000_000, max_epochs=4, batch_size=32, sampling="balanced")
    config.optimizer.update(name="ridge", weight_decay=0.005)
    config.threshold.update(rule="fixed", value=0.5)
    return config
