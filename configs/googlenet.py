"""GoogLeNet fine-tuned on LivDet (Marasco, Wild and Cukic, 2016). The paper reports 3.4% ACE.

lbpnet train --config=googlenet --config.data.source=LivDet2013
"""

from lbpnet_jax.config import load_config


def get_config():
    config = load_config("caffenet")
    config.published = "googlenet"

    # Hyperparameters stated in Marasco et al. (2016).
    config.model.network = "googlenet"
    config.optimizer.learning_rate = 1e-4

    # The batch size and weight decay are taken from BVLC's GoogLeNet training configuration.
    config.train.batch_size = 32
    config.optimizer.weight_decay = 2e-4
    return config
