"""A face detector without Silent-Face: a linear probe on frozen features of DINOv2's early blocks.

lbpnet train --config=face_crops --config.data.source=my-crops

It scores the uncropped image, at a quarter of the cost of `face`, and does not generalize to other cameras.
"""

from lbpnet_jax.config import base_config


def get_config():
    config = base_config()
    config.data.update(name="folder", size=126, channels=3)
    config.model.update(network="dinov2", weights="facebook/dinov2-small", mirror_average=True)
    config.model.options.blocks = 8
    config.augment.mirror = True

    # The linear probe has a closed-form solution, so `max_epochs=1` suffices. Class-balanced sampling centers
    # the decision boundary at a score of 0.5.
    config.train.update(steps=1_000_000, max_epochs=1, batch_size=32, sampling="balanced")
    config.optimizer.update(name="ridge", weight_decay=0.3)
    config.threshold.update(rule="fixed", value=0.5)
    return config
