"""Accuracy assessment: metrics, spatial folds, estimators, active learning and the report."""
