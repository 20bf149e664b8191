"""The recommended face detector: a linear probe on DINOv2 features, fused with the pretrained logit.

lbpnet train --config=face --config.data.source=my-frames

It takes whole frames or head crops, from one source or several. The training data may lack attacks.
"""

from lbpnet_jax.config import base_config


def get_config():
    config = base_config()
    # `margin=0.85` gives a crop of 2.7 face widths, which includes attack cues outside the face: print edges,
    # hands and screen bezels.
    config.data.update(name="folder", crop="face", margin=0.85, size=224, channels=3)
    config.model.update(network="face_fusion", weights="facebook/dinov2-small")
    config.model.options.blocks = 10

    # The linear probe has a closed-form solution, so `max_epochs=1` suffices. Class-balanced sampling centers
    # the decision boundary at a score of 0.5.
    config.train.update(steps=1_000_000, max_epochs=1, batch_size=32, sampling="balanced")
    config.optimizer.update(name="ridge", weight_decay=1.0)
    config.threshold.update(rule="held_out_live", value=0.5)
    return config
