"""Evaluation of a newly trained model: its accuracy, its band importances and its label noise."""
