"""Migration from model format 1, whose files did not store the network's hyperparameters.

All strings here are file keys: those of format 1, and their equivalents in format 2.
"""

from typing import Any

_FORMAT1_SHARED_HYPERPARAMETERS = {
    "prototypes": 24,
    "brightness_angle": 0.25,
    "clusters": 32,
    "detector_centres": 256,
}
_FORMAT1_HYPERPARAMETERS = {
    "default": {
        "name": "hsimamba-averaging",
        "components": 32,
        "context_components": 16,
        "edge_components": 6,
        "band_groups": 8,
        "state": 2,
        "hidden": 64,
        "near": 3,
        "context_tolerance": 3.0,
        "smoothing_tolerance": 8.0,
    },
    "published": {
        "name": "hsimamba-published",
        "hidden": 256,
        "output": 128,
        "first_spatial": 256,
        "second_spatial": 512,
        "classifier": 1024,
    },
}
# The format 2 key of each tensor that format 1 stores under a different key.
FORMAT1_RENAMED_TENSORS = {
    "entry_weight": "encoder.weight",
    "entry_bias": "encoder.bias",
    "to_context": "encoder.to_context",
    "usual_contrast": "encoder.neighbour_contrast",
    "coherence": "encoder.coherence",
    "spectral.tokens": "encoder.tokens",
    "familiarity.centres": "novelty.centres",
    "familiarity.spreads": "novelty.spreads",
}
# Key prefixes of the tensors that format 1 lacks. They are loaded with their initial values: an
# unfitted mixture and detector, and an inverse temperature of 1.
FORMAT1_MISSING_PREFIXES = ("mixture.", "detector.", "sharpness")


def migrate_format1_card(data: dict[str, Any]) -> dict[str, Any]:
    """Return the format 2 equivalent of the format 1 card whose JSON object is `data`."""
    network = {
        **_FORMAT1_HYPERPARAMETERS[data["architecture"]],
        **_FORMAT1_SHARED_HYPERPARAMETERS,
        "patch_size": data["patch_size"],
        "without": data["without"],
    }
    return {
        "network": network,
        "classes": data["classes"],
        "bands": data["bands"],
        "history": data["history"],
        "other": None,
    }
