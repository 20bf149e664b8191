"""`silent_face` with DINOv2's last six blocks fine-tuned.

lbpnet train --config=finetune --config.data.source=my-frames

On a GPU, raise train.steps and train.batch_size, and set optimizer.frozen=near,wide to fine-tune every block.
"""

from lbpnet_jax.config import load_config


def get_config():
    config = load_config("silent_face")
    config.train.update(steps=200, max_epochs=0, batch_size=16)
    config.augment.update(mirror=True, colour_jitter=0.2)
    config.optimizer.update(name="adamw", learning_rate=1e-5, head_rate=20.0, weight_decay=0.01)
    config.optimizer.update(schedule="cosine", warmup_steps=10, frozen="near,wide,patches,positions,[0-5].*")
    config.threshold.update(rule="fixed", value=0.5)
    return config
