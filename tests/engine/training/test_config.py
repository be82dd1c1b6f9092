import re
from dataclasses import replace

import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.engine.training.config import EnsembleMemberConfig, FeatureView, TrainingConfig

DEFAULT = TrainingConfig()


def test_with_overrides_returns_equal_config_when_empty():
    assert DEFAULT.with_overrides({}) == DEFAULT


def test_with_overrides_replaces_only_the_named_field():
    expected = replace(DEFAULT, pseudolabels=replace(DEFAULT.pseudolabels, local_weight=0.0))
    actual = DEFAULT.with_overrides({"pseudolabels.local_weight": 0})
    assert actual == expected
    assert isinstance(actual.pseudolabels.local_weight, float)


def test_with_overrides_reaches_nested_sections_and_tuple_items():
    config = DEFAULT.with_overrides(
        {"ensemble.spectral_members.1.ridge": 2.0, "augmentation.residual_std.dark_offset": 0.0}
    )
    assert config.ensemble.spectral_members[1].ridge == 2
    assert config.augmentation.residual_std.dark_offset == 0


def test_with_overrides_builds_sections_from_json_objects():
    members = [{"view": "log_spectra", "ridge": 1}]
    config = DEFAULT.with_overrides({"ensemble.spectral_members": members})
    expected = EnsembleMemberConfig(view=FeatureView.LOG_SPECTRA, ridge=1.0)
    assert config.ensemble.spectral_members == (expected,)


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("scan.epoch", 3, "key 'scan.epoch'. The fields of scan are: epochs,"),
        ("scans.epochs", 3, "The fields of TrainingConfig are: sampling,"),
        ("scan.epochs.count", 3, "The fields of scan.epochs are: none"),
        ("ensemble.spectral_members.5.ridge", 1, "are: 0, 1, 2, 3, 4"),
        ("scan", {"epoch": 3}, "key 'scan.epoch'"),
        ("scan", 3, "'scan' takes ScanScheduleConfig, not 3"),
        ("scan.epochs", 2.5, "'scan.epochs' takes int, not 2.5"),
        ("scan.epochs", True, "takes int, not True"),
        ("scan.step_range", [1], "takes tuple[int, int], not [1]"),
        ("ensemble.local_member.view", "colour", "takes FeatureView, not 'colour'"),
        ("ensemble.local_member", {"ridge": 1}, "'ensemble.local_member' is incomplete"),
    ],
)
def test_with_overrides_rejects_invalid_entry(key, value, message):
    with pytest.raises(UserError, match=re.escape(message)):
        DEFAULT.with_overrides({key: value})
