"""The synthetic scene must be hard enough to fail a broken classifier."""

import numpy as np

from support.runner import CUBE, TRUTH, WorkflowRunner


def test_make_scene_defeats_nearest_mean_classifier():
    class_means = np.array([CUBE[:, code == TRUTH].mean(1) for code in (1, 2, 3)])
    predicted = np.square(CUBE - class_means[..., None, None]).sum(1).argmin(0) + 1
    assert (predicted == TRUTH).mean() < 0.7


def test_make_scene_is_solved_only_with_matching_bands(tmp_path):
    runner = WorkflowRunner(tmp_path)
    assert (runner.train(runner.write_image()) == TRUTH).all()
    assert (runner.classify(runner.write_image(np.roll(CUBE, 3, 0))) == TRUTH).mean() < 0.7
