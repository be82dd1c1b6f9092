from dataclasses import dataclass

import pytest
import torch

from hsimamba_plugin.core.window import Window
from hsimamba_plugin.engine.networks.common.base import Network
from hsimamba_plugin.engine.networks.registry import build_network
from hsimamba_plugin.engine.training.dataset import LabelTensors, PixelDataset
from hsimamba_plugin.engine.training.trainer import fit_encoder
from hsimamba_plugin.modelcard import ClassInfo, ModelBands, ModelCard
from hsimamba_plugin.protocol import ImageSample
from support import engine_driver


@pytest.fixture(autouse=True)
def seeded_generator():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


@dataclass
class EncodedScene:
    """An untrained network, and a 48 x 48 scene of four classes that its encoder has encoded."""

    network: Network
    spectra: torch.Tensor  # (pixel, band)
    truth: torch.Tensor
    dataset: PixelDataset
    labels: LabelTensors


@pytest.fixture
def scene(seeded_generator):
    cube, truth = engine_driver.make_field_scene(noise=30)
    spectra = torch.tensor(cube.reshape(len(cube), -1).T.astype("f4"))
    truth = torch.tensor(truth).flatten()
    match = engine_driver.make_identity_match(len(cube))
    statistics = spectra.mean(dim=0).tolist(), spectra.std(dim=0).tolist()
    bands = ModelBands(
        len(cube), match.band_indices, None, None, match.scale, match.offset, *statistics
    )
    spec = engine_driver.make_network_spec()
    sample = ImageSample(0, Window(0, 0, 48, 48), cube, cube[0] > 0)
    encoder = fit_encoder(spec, bands, [match], [sample])
    classes = [ClassInfo(code, str(code), "#000000") for code in range(4)]

    features = encoder.compute_uniform_features(spectra @ encoder.weight.T + encoder.bias)
    coordinates = torch.cartesian_prod(torch.arange(48), torch.arange(48))
    pixel_indices = torch.arange(len(features))
    label_indices = torch.arange(0, len(features), 11)
    group_ids = coordinates[label_indices] // 12 @ torch.tensor([4, 1])
    return EncodedScene(
        build_network(ModelCard(spec, classes, bands), encoder),
        spectra,
        truth,
        PixelDataset(features, coordinates, label_indices, pixel_indices, features[:, :0]),
        LabelTensors(label_indices, truth[label_indices], group_ids),
    )
