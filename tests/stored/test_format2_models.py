"""Format 2 models as commit 4d11c91 wrote them. Never regenerate these files.

Each directory under `format2/` holds a model, its training image and labels, and the class map and
confidence raster that the release computed from them. The published network was saved with
narrower layers than its defaults, to keep the file small.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from hsimamba_plugin.core.sources import RasterLabels, RasterSource
from hsimamba_plugin.engine.networks import model_file, serialization
from hsimamba_plugin.modelcard import read_card
from support import factories
from support.runner import WorkflowRunner

FORMAT2_DIRECTORY = Path(__file__).parent / "format2"
MODEL_NAMES = [
    "scan",
    "scan_other_auxiliary",
    "scan_single_target",
    "published",
    "fine_tuned_format1",
]


@pytest.fixture(params=MODEL_NAMES)
def model_directory(request):
    return FORMAT2_DIRECTORY / request.param


def read_card_json(model_bytes):
    header_length = int.from_bytes(model_bytes[:8], "little")
    return json.loads(model_bytes[8 : 8 + header_length])["__metadata__"]["hsimamba"]


def test_read_card_preserves_every_stored_key(model_directory):
    model_path = model_directory / "model.hsimamba"
    expected = json.loads(read_card_json(model_path.read_bytes()))
    del expected["format_version"], expected["sha256"]

    assert json.dumps(read_card(str(model_path)).to_dict()) == json.dumps(expected)


def test_serialize_network_reproduces_stored_tensor_names_and_checksum(model_directory):
    model_path = model_directory / "model.hsimamba"
    expected = model_path.read_bytes()
    card, tensors = model_file.read_model_file(str(model_path))

    actual = serialization.serialize_network(
        serialization.restore_network(card, tensors), card.history
    )

    assert safetensors.numpy.load(actual).keys() == safetensors.numpy.load(expected).keys()
    assert read_card_json(actual) == read_card_json(expected)


def test_classify_reproduces_stored_map_and_confidence(tmp_path, model_directory):
    runner = WorkflowRunner(tmp_path)
    image = RasterSource(str(model_directory / "image.tif"))

    actual_map = runner.classify(image, str(model_directory / "model.hsimamba"))

    # Another BLAS may round differently, which can flip a pixel on a decision boundary.
    assert np.mean(actual_map == factories.read_raster(model_directory / "map.tif")) >= 0.999
    expected_confidence = factories.read_raster(model_directory / "confidence.tif")
    np.testing.assert_allclose(runner.confidence, expected_confidence, atol=2e-3)


@pytest.mark.slow
def test_fine_tuning_preserves_stored_legend_and_map(tmp_path, model_directory):
    runner = WorkflowRunner(tmp_path)
    base_model = str(model_directory / "model.hsimamba")
    image = RasterSource(str(model_directory / "image.tif"))
    labels = RasterLabels(RasterSource(str(model_directory / "labels.tif")))

    actual_map = runner.train(image, labels, base_model=base_model, epochs=4)

    assert read_card(runner.model).legend == read_card(base_model).legend
    assert np.mean(actual_map == factories.read_raster(model_directory / "map.tif")) > 0.9
