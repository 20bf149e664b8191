"""A linear probe on DINOv2 features, fused with Silent-Face alone.

lbpnet train --config=silent_face --config.data.source=my-frames

Unlike `face`, it omits the two networks that were trained on CelebA-Spoof. See docs/licenses.md.
"""

from lbpnet_jax.config import load_config


def get_config():
    config = load_config("face")
    config.model.network = "face"
    config.model.options.blocks = 12
    config.optimizer.weight_decay = 3.0
    return config
