"""Training: gradient descent and linear probes.

The gradient path is in three files: `input_pipeline` makes batches, `train_step` computes the loss and the
update, and `trainer` runs the steps and saves checkpoints. `recipe` assembles them from a config.
"""
