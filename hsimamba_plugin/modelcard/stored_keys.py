"""Conversion between dataclass fields and the JSON keys of a model file."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self


class StoredRecord:
    """A dataclass whose JSON keys are independent of its field names.

    Attributes:
        STORED_KEYS: The JSON key of each field. The keys and their order are part of the file
            format, because the checksum covers them.
    """

    STORED_KEYS: ClassVar[Mapping[str, str]]

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Return the record whose JSON object is `data`.

        Raises:
            KeyError: If `data` has an unknown key.
            TypeError: If `data` lacks the key of a field that has no default.
        """
        field_names = {key: field_name for field_name, key in cls.STORED_KEYS.items()}
        return cls(**{field_names[key]: value for key, value in data.items()})

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON object that a model file stores for this record."""
        return {key: _to_json(getattr(self, name)) for name, key in self.STORED_KEYS.items()}


def _to_json(value: Any) -> Any:
    if isinstance(value, StoredRecord):
        return value.to_dict()
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    return copy.deepcopy(value)
