"""Training of a network on labelled pixels.

`trainer.NetworkTrainer` is the entry point, and `config.TrainingConfig` holds every
hyperparameter. docs/methods/networks.md describes the method.
"""
