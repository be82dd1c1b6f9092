"""The spectral scan, against scalar loops."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from hsimamba_plugin.engine.networks.format1.spectral_scan import SpectralBlock, scan_sequence
from hsimamba_plugin.modelcard import read_card
from hsimamba_plugin.modelcard.tensor_schema import build_network_schema, select_submodule


@given(st.integers(1, 12), st.integers(0, 1000))
def test_scan_sequence_matches_loop(length, seed):
    inputs, gates = np.random.default_rng(seed).random((2, length, 3))
    state = np.zeros(3)
    expected = []
    for step in range(length):
        state = (1 - gates[step]) * state + gates[step] * inputs[step]
        expected.append(state)

    np.testing.assert_allclose(scan_sequence(torch.tensor(inputs), torch.tensor(gates)), expected)


def run_scalar_recurrence(block, tokens, group_order, gate_bias):
    """Return the states (group, state) of one direction, which visits groups in `group_order`."""
    states = np.zeros(tokens.shape)
    for unit in range(tokens.shape[1]):
        state = 0.0
        for group in group_order:
            value = float(block.input_projection[group, unit] @ tokens[group])
            step = float(block.step_projection[group, unit] @ tokens[group])
            gate = expit(float(block.delta[group, unit] * step + gate_bias[group, unit]))
            state = (1 - gate) * state + gate * value * expit(value)
            states[group, unit] = state
    return states


@pytest.mark.parametrize("directions", [["forward", "backward"], ["backward"], ["forward"], []])
@torch.no_grad()
def test_spectral_block_sums_states_of_enabled_directions(root, directions):
    card = read_card(str(root / "tests" / "stored" / "format1_hsimamba.hsimamba"))
    block = SpectralBlock(
        select_submodule(build_network_schema(card), "spectral_block"), directions
    )
    generator = torch.Generator().manual_seed(0)
    for parameter in block.parameters():
        parameter.normal_(generator=generator)
    group_count, state_size, _ = block.delta.shape
    token_projection = torch.randn(group_count, state_size, 5, generator=generator)
    pixel = torch.randn(5, generator=generator)
    tokens = token_projection @ pixel
    groups = range(group_count)
    expected = np.zeros((group_count, state_size))
    if "forward" in directions:
        expected += run_scalar_recurrence(block, tokens, groups, block.forward_bias)
    if "backward" in directions:
        expected += run_scalar_recurrence(block, tokens, groups[::-1], block.backward_bias)

    actual = block(token_projection, pixel[:, None]).view(group_count, state_size)

    np.testing.assert_allclose(actual, expected, atol=1e-5)
