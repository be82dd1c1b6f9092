"""A model file either loads completely, or is rejected with a `UserError`."""

import json
import random
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.engine.networks import serialization
from hsimamba_plugin.engine.networks.model_file import read_model_file
from hsimamba_plugin.modelcard import read_card
from hsimamba_plugin.modelcard.file import compute_checksum
from hsimamba_plugin.modelcard.specs import PublishedSpec
from hsimamba_plugin.runtime.local import LocalEngine
from support.engine_driver import classify_cube, make_field_scene, make_random_mask, train_model
from support.runner import WAVELENGTHS, WorkflowRunner

FUZZ_VALUES = [
    *(None, True, -1, 0, 1, 2**40, 10**400, 1e308, -1e308, 1e-320, float("nan"), 0.5),
    *("", "x", "\ud800", [], {}, [[]], "published", "F64", [2**40, 2**40]),
]


@pytest.fixture(scope="module")
def model_bytes(tmp_path_factory):
    runner = WorkflowRunner(tmp_path_factory.mktemp("model"), LocalEngine())
    image = runner.write_image(wavelengths=WAVELENGTHS, fwhm=np.full(len(WAVELENGTHS), 10))
    runner.train(image, epochs=1)
    return Path(runner.model).read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.hsimamba"


def unpack_model(contents):
    """Return the safetensors header, the card's JSON object and the tensors' bytes."""
    header_length = int.from_bytes(contents[:8], "little")
    header = json.loads(contents[8 : 8 + header_length])
    card = json.loads(header.pop("__metadata__")["hsimamba"])
    return header, card, contents[8 + header_length :]


def pack_model(header, card, tensor_bytes):
    """Invert `unpack_model`, with a correct checksum so that the later checks are reached."""
    checked_data = {key: card[key] for key in card if key not in ("format_version", "sha256")}
    card = {**card, "sha256": compute_checksum(checked_data, [tensor_bytes])}
    header_bytes = json.dumps({**header, "__metadata__": {"hsimamba": json.dumps(card)}}).encode()
    return len(header_bytes).to_bytes(8, "little") + header_bytes + tensor_bytes


def load_network(path, contents):
    path.write_bytes(contents)
    return serialization.restore_network(*read_model_file(str(path)))


def iterate_json_entries(container):
    """Yield (container, key) for every nested entry; of a list, only for the last item."""
    keys = list(container) if isinstance(container, dict) else range(len(container))[-1:]
    for key in keys:
        yield container, key
        if isinstance(container[key], dict | list):
            yield from iterate_json_entries(container[key])


def test_read_model_file_accepts_intact_file(model_bytes, path):
    assert load_network(path, model_bytes).card.bands.wavelengths == WAVELENGTHS.tolist()


def test_read_model_file_rejects_truncated_file(model_bytes, path):
    rng = random.Random(0)
    for _ in range(60):
        with pytest.raises(UserError, match="truncated|no model header"):
            load_network(path, model_bytes[: rng.randrange(len(model_bytes))])


def test_read_model_file_rejects_flipped_tensor_bit(model_bytes, path):
    rng = random.Random(0)
    _, _, tensor_bytes = unpack_model(model_bytes)
    for _ in range(60):
        contents = bytearray(model_bytes)
        contents[-rng.randrange(1, len(tensor_bytes))] ^= 1 << rng.randrange(8)
        with pytest.raises(UserError, match="checksum does not match"):
            load_network(path, contents)


def test_read_model_file_rejects_edited_class_code(model_bytes, path):
    with pytest.raises(UserError, match="checksum does not match"):
        load_network(path, model_bytes.replace(b'code\\": 3', b'code\\": 7'))


@pytest.mark.parametrize(
    "contents",
    [b"", b"II*\0" + bytes(99), b"\x80\x04cos\nsystem\n", b"\xff" * 99, b"\2\0\0\0\0\0\0\0{}"],
    ids=["empty", "tiff", "pickle", "huge header", "no metadata"],
)
def test_read_model_file_rejects_other_file_types(path, contents):
    with pytest.raises(UserError, match="is damaged or is not an HSIMamba model"):
        load_network(path, contents)


@pytest.mark.parametrize(
    ("card_changes", "expected_message"),
    [
        ({"format_version": 3}, "format 3.*Update"),
        ({"network": {"name": "next"}}, "network called 'next'.*Update"),
    ],
)
def test_read_model_file_asks_for_update_when_file_is_newer(
    model_bytes, path, card_changes, expected_message
):
    header, card, tensor_bytes = unpack_model(model_bytes)
    with pytest.raises(UserError, match=expected_message):
        load_network(path, pack_model(header, card | card_changes, tensor_bytes))


def test_read_model_file_rejects_missing_hyperparameter(model_bytes, path):
    header, card, tensor_bytes = unpack_model(model_bytes)
    for missing_key in card["network"].keys() - {"name"}:
        network = {key: value for key, value in card["network"].items() if key != missing_key}
        with pytest.raises(UserError, match="missing or unknown hyperparameters"):
            load_network(path, pack_model(header, {**card, "network": network}, tensor_bytes))


def test_read_model_file_rejects_huge_card_before_building_network(model_bytes, path, monkeypatch):
    header, card, tensor_bytes = unpack_model(model_bytes)
    card["network"] = PublishedSpec(patch_size=13).to_dict()
    card["bands"] = {
        "count": 2048,
        "used": list(range(2048)),
        "wavelengths": None,
        "fwhm": None,
        **{key: [1.0] * 2048 for key in ("scale", "offset", "mean", "std")},
    }
    monkeypatch.setattr(serialization, "build_network", None)

    with pytest.raises(UserError, match="tensors do not match its card"):
        load_network(path, pack_model(header, card, tensor_bytes))


def test_read_model_file_rejects_nan_tensors(model_bytes, path):
    header, card, tensor_bytes = unpack_model(model_bytes)
    with pytest.raises(UserError, match="NaN or infinity"):
        load_network(path, pack_model(header, card, b"\xff" * len(tensor_bytes)))


@pytest.mark.slow
def test_fuzzed_header_gives_usable_model_or_one_line_error(model_bytes, tmp_path):
    rng = random.Random(0)
    runner = WorkflowRunner(tmp_path, LocalEngine())
    image = runner.write_image(np.full((20, 2, 2), 3000.0), wavelengths=WAVELENGTHS + 3)
    original_history = unpack_model(model_bytes)[1]["history"]
    classified_count = 0
    for _ in range(500):
        header, card, tensor_bytes = unpack_model(model_bytes)
        section = rng.choice([header, card, card["bands"], card["network"]])
        container, key = rng.choice(list(iterate_json_entries(section)))
        value = rng.choice(FUZZ_VALUES)
        container[key] = value
        if rng.random() < 0.1:
            del container[key]
        try:
            load_network(Path(runner.model), pack_model(header, card, tensor_bytes))
            if card.get("history") == original_history:
                assert runner.classify(image).shape == (2, 2), (key, value)
                classified_count += 1
        except UserError as error:
            assert "\n" not in str(error)
            assert len(str(error)) < 500
    assert classified_count > 0


@pytest.mark.parametrize(
    "spec_options",
    [
        {
            "component_count": 11,
            "hidden_size": 20,
            "novelty_cluster_count": 5,
            "brightness_angle": 0.9,
        },
        {"architecture": "published", "hidden_size": 24, "output_size": 9, "classifier_size": 40},
    ],
    ids=["default", "published"],
)
@pytest.mark.slow
def test_saved_model_with_custom_hyperparameters_gives_same_confidence(
    engine_job, path, spec_options
):
    cube, truth = make_field_scene()
    training = train_model(engine_job, cube, truth, make_random_mask(truth.shape), **spec_options)
    expected = classify_cube(training.model, cube).confidence

    loaded_model = engine_job.service.open_device("cpu").load_model(training.save(path))

    assert read_card(str(path)).network.hidden_size == spec_options["hidden_size"]
    np.testing.assert_array_equal(classify_cube(loaded_model, cube).confidence, expected)


@pytest.mark.parametrize(
    ("file_size", "expected_message"),
    [(2**26, "checksum does not match"), (2**31, "exceeds the size limit")],
)
def test_read_card_does_not_load_large_file_into_memory(
    model_bytes, path, file_size, expected_message
):
    with open(path, "wb") as file:
        file.write(model_bytes)
        file.truncate(file_size)

    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=expected_message):
            read_card(str(path))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert peak_bytes < 2**23
