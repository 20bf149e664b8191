"""Run directories, and the steps that training, evaluation and studies share."""
