"""Distillation from a base model, so that fine-tuning does not forget its classes."""
