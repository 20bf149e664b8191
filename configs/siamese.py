"""The Siamese network on LivDet (Marasco, Wild and Cukic, 2016). The paper reports 6.95% ACE.

lbpnet train --config=siamese --config.data.source=LivDet2013

--config.model.network=googlenet changes the branches, and --config.train.sampling=same_finger_pairs
trains and tests against a reference of the probe's own finger.
"""

from lbpnet_jax.config import load_config


def get_config():
    config = load_config("caffenet").unlock()
    config.published = "siamese"

    # Hyperparameters stated in Marasco et al. (2016).
    config.model.embedding = 25
    config.optimizer.learning_rate = 1e-4

    # The paper does not state the batch size. Each example is a (reference, live, spoof) triplet, so
    # `batch_size=16` gives 48 images and 32 pairs per step.
    config.train.update(sampling="pairs", batch_size=16)

    # The paper does not specify dropout. Independent dropout masks in the two branches would give identical
    # images a nonzero embedding distance.
    config.model.options.dropout = False
    return config
