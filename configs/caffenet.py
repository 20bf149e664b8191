"""CaffeNet fine-tuned on LivDet (Marasco, Wild and Cukic, 2016). The paper reports 3.55% ACE.

lbpnet train --config=caffenet --config.data.source=LivDet2013
"""

from lbpnet_jax.config import base_config


def get_config():
    config = base_config()
    config.published = "caffenet"

    # Hyperparameters stated in Marasco et al. (2016).
    config.data.name = "livdet/2013_biometrika"
    config.model.update(network="caffenet", weights="imagenet")
    config.train.steps = 5000
    config.optimizer.learning_rate = 1e-5
    config.threshold.rule = "equal_error"

    # Hyperparameters that the paper omits, taken from Caffe's fine-tuning example.
    config.data.update(size=256, channels=3)
    config.train.batch_size = 50
    config.augment.mirror = True
    config.optimizer.update(momentum=0.9, weight_decay=5e-4, bias_rate=2.0, head_rate=10.0)
    return config
