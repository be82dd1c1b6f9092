import pytest
import torch
from sklearn.linear_model import LogisticRegression

from hsimamba_plugin.engine.training.calibration import fit_inverse_temperature
from hsimamba_plugin.engine.training.config import CalibrationConfig


@pytest.mark.parametrize("true_factor", [0.3, 1.0, 4.0])
def test_fit_inverse_temperature_matches_logistic_regression(true_factor):
    margins = torch.randn(3000)
    truth = torch.bernoulli(torch.sigmoid(true_factor * margins))
    regression = LogisticRegression(C=1e6, fit_intercept=False).fit(margins[:, None], truth)
    logits = torch.stack([torch.zeros_like(margins), margins])
    config = CalibrationConfig(probability_offset=1e-9)
    actual = fit_inverse_temperature(logits, torch.stack([1 - truth, truth]), config)
    assert actual == pytest.approx(regression.coef_.item(), rel=0.07)  # half a grid step is 6 %


def test_fit_inverse_temperature_tolerates_a_few_wrong_labels():
    logits = torch.tensor([[1.0], [0.0]]).repeat(1, 200)
    targets = logits.clone()
    targets[:, 0] = torch.tensor([0.0, 1.0])
    assert fit_inverse_temperature(logits, targets, CalibrationConfig()) > 10
