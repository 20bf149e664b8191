"""Fingerprint PAD: segmentation, input checks, the model, augmentation and the recipe."""
