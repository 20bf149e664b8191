"""n-LBPnet on synthetic textures. It needs no download, and its metrics do not apply to real faces.

lbpnet train --config=demo
"""

from lbpnet_jax.config import load_config


def get_config():
    config = load_config("nlbpnet")
    config.published = ""
    config.data.name = "synthetic/faces"
    config.train.update(steps=60, batch_size=32)
    return config
