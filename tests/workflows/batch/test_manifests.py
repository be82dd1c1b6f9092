"""The key tables of manifests and fingerprints, and the redaction of the summary table."""

from dataclasses import fields

import numpy as np
import pytest

from hsimamba_plugin.core.errors import UserError
from hsimamba_plugin.core.feedback import SILENT
from hsimamba_plugin.geo.bands.metadata import BandMetadata
from hsimamba_plugin.geo.grid.grid import Extent
from hsimamba_plugin.options import ClassifyOptions, SceneFit
from hsimamba_plugin.workflows.batch import fingerprints
from hsimamba_plugin.workflows.batch.execution import record_failure
from hsimamba_plugin.workflows.batch.manifests import serialize_scene_fit
from hsimamba_plugin.workflows.batch.summary import Outcome, SummaryTable
from hsimamba_plugin.workflows.batch.tasks import prefetch_items

BANDS = BandMetadata(None, None, np.ones(3, bool), np.ones(3), np.zeros(3))


@pytest.mark.parametrize(
    ("serialize", "value"),
    [
        (fingerprints.serialize_options, ClassifyOptions()),
        (fingerprints.serialize_extent, Extent(0, 0, 1, 1)),
        (fingerprints.serialize_bands, BANDS),
        (serialize_scene_fit, SceneFit(True, 1.0)),
    ],
)
def test_key_table_covers_every_field(serialize, value):
    # A field without a key could change while a resumed batch skips the scene.
    assert len(serialize(value)) == len(fields(value))


def test_summary_omits_directories_in_option_values(tmp_path):
    outcome = Outcome("scene.tif")
    with record_failure(outcome, SILENT):
        raise UserError("No mask matches.", options={"mask": ["/private/masks"]})

    summary_path = tmp_path / "summary.csv"
    SummaryTable(str(summary_path)).update_rows([outcome], [str(tmp_path / "scene_map.tif")])

    assert outcome.error == "mask=['/private/masks']: No mask matches."
    assert summary_path.read_text("utf-8-sig").endswith(",mask: No mask matches.\n")


def test_prefetch_items_stays_ahead_by_prefetch_count():
    remaining = iter(range(5))

    items = prefetch_items(remaining, lambda: 2)

    assert next(items) == 0
    assert next(remaining) == 3
    assert list(items) == [1, 2, 4]
