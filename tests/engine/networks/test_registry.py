"""Every network has exactly the tensors of its schema."""

from dataclasses import replace

import pytest

from hsimamba_plugin.engine.networks.registry import build_encoder, build_network
from hsimamba_plugin.modelcard import read_card
from hsimamba_plugin.modelcard.tensor_schema import build_network_schema

MODEL_PATHS = [
    "format1_hsimamba.hsimamba",
    "format2/scan_other_auxiliary/model.hsimamba",
    "format2/published/model.hsimamba",
]


def build_stored_network(root, model_path, ablations=()):
    card = read_card(str(root / "tests" / "stored" / model_path))
    card = replace(card, network=card.network.apply_ablations(ablations))
    return build_network(card, build_encoder(card.network, card.bands))


@pytest.mark.parametrize("ablations", [[], ["forward"], ["spatial"], ["forward", "backward"]])
@pytest.mark.parametrize("model_path", MODEL_PATHS)
def test_build_network_matches_tensor_schema(root, model_path, ablations):
    network = build_stored_network(root, model_path, ablations)
    schema = build_network_schema(network.card)
    parameters = dict(network.named_parameters())

    actual = {
        name: (tuple(tensor.shape), tensor.numpy().dtype.name, name in parameters)
        for name, tensor in network.state_dict().items()
    }

    expected = {name: (spec.shape, spec.dtype, spec.is_parameter) for name, spec in schema.items()}
    assert actual == expected
    assert len({spec.key for spec in schema.values()}) == len(schema)


def test_default_network_has_parameters_in_its_perceptron_only(root):
    network = build_stored_network(root, "format2/scan/model.hsimamba")
    layer_names = {name.split(".")[0] for name, _ in network.named_parameters()}
    assert layer_names == {"hidden_layer", "output_layer"}
