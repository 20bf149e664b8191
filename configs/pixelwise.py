"""An example of `train.loss`: n-LBPnet on NUAA with pixel-wise supervision (George and Marcel, 2019).

lbpnet train --config=pixelwise --config.data.source=NormalizedFace.zip
"""

import functools

from lbpnet_jax.config import load_config
from lbpnet_jax.training.custom_loss import pixelwise_loss


def get_config():
    config = load_config("nlbpnet")
    config.published = ""
    config.model.network = (
        "nlbpnet_pixelwise"  # The second head of `model.network` is a 13 x 13 map of logits.
    )
    config.train.loss = functools.partial(pixelwise_loss, pixel_weight=0.5)
    return config
