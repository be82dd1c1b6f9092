"""The key tables that separate field names from the keys of a model file."""

from dataclasses import fields

import pytest

from hsimamba_plugin.modelcard import ClassInfo, ModelBands, ModelCard, OtherClass
from hsimamba_plugin.modelcard.specs import SPEC_CLASSES, ScanSpec


@pytest.mark.parametrize(
    "record_class", [ClassInfo, ModelBands, ModelCard, OtherClass, *SPEC_CLASSES.values()]
)
def test_stored_keys_give_each_field_a_unique_key(record_class):
    field_names = [field.name for field in fields(record_class)]
    assert list(record_class.STORED_KEYS) == field_names
    assert len(set(record_class.STORED_KEYS.values())) == len(field_names)


def test_network_spec_fields_are_readable_by_stored_key():
    spec = ScanSpec(hidden_size=20, near_radius=1, ablations=["forward"])
    assert (spec.hidden, spec.near_reach, spec.without) == (20, 1, ["forward"])
    assert not hasattr(spec, "unknown_key")
