"""An example of `train.loss`: n-LBPnet on NUAA with the focal loss (Lin et al., 2017).

lbpnet train --config=focal --config.data.source=NormalizedFace.zip
"""

import functools

from lbpnet_jax.config import load_config
from lbpnet_jax.training.custom_loss import focal_loss


def get_config():
    config = load_config("nlbpnet")
    config.published = ""
    config.train.loss = functools.partial(focal_loss, gamma=2.0)
    return config
