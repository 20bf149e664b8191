"""n-LBPnet on NUAA (de Souza et al., 2017): LBPnet with ReLU and LRN after conv2. The paper reports 1.8% EER.

lbpnet train --config=nlbpnet --config.data.source=NormalizedFace.zip
"""

from lbpnet_jax.config import load_config


def get_config():
    config = load_config("lbpnet")
    config.published = "nlbpnet"
    config.model.network = "nlbpnet"
    return config
