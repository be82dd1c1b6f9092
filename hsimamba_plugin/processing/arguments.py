"""Conversion of a run's scalar parameter values to plain values and options."""

from typing import Any, TypeVar

from qgis.core import (
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingOutputLayerDefinition,
    QgsProperty,
    QgsRectangle,
)
from qgis.PyQt.QtCore import QVariant

from ..geo.grid.grid import Extent
from ..options.declarations import Options, OptionSpec, OptionType
from ..options.spelling import format_parameter, get_parameter_name
from .qgis_layers import get_crs_wkt

OptionsT = TypeVar("OptionsT", bound=Options)


class Arguments:
    """The parameter values of one run. In every method, `name` is a parameter's name.

    Attributes:
        algorithm: The running algorithm.
        parameters: The raw values, by parameter name.
        context: The run's `QgsProcessingContext`.
    """

    def __init__(self, algorithm: Any, parameters: dict[str, Any], context: Any) -> None:
        self.algorithm = algorithm
        self.parameters = parameters
        self.context = context

    def has_value(self, name: str) -> bool:
        """Return whether the parameter is set to something other than NULL or an empty value."""
        value = self._get_raw_value(name)
        if isinstance(value, QVariant):
            return not value.isNull()
        if isinstance(value, str | list):
            return bool(value)
        return value is not None

    def get_text(self, name: str) -> str:
        """Return a string parameter, which is empty if it is not set."""
        return self.algorithm.parameterAsString(self.parameters, name, self.context)

    def get_integer(self, name: str) -> Any:
        """Return an integer parameter, or else its default, which may be None."""
        if not self.has_value(name):
            return self.algorithm.parameterDefinition(name).defaultValue()
        return self.algorithm.parameterAsInt(self.parameters, name, self.context)

    def get_float(self, name: str) -> Any:
        """Return a floating-point parameter, or else its default, which may be None."""
        if not self.has_value(name):
            return self.algorithm.parameterDefinition(name).defaultValue()
        return self.algorithm.parameterAsDouble(self.parameters, name, self.context)

    def get_choice_index(self, name: str) -> int:
        """Return the index of an enum parameter's choice."""
        return self.algorithm.parameterAsEnum(self.parameters, name, self.context)

    def get_file(self, name: str) -> str:
        """Return the path in a file parameter, which is empty if it is not set."""
        return self.algorithm.parameterAsFile(self.parameters, name, self.context)

    def get_extent(self, name: str) -> Extent | None:
        """Return an extent parameter with its CRS, or None if it is not set."""
        if not self.has_value(name):
            return None
        rectangle = self.algorithm.parameterAsExtent(self.parameters, name, self.context)
        crs = self.algorithm.parameterAsExtentCrs(self.parameters, name, self.context)
        # Four numbers without a CRS are in the image's CRS, but QGIS assumes the project's.
        value = self._get_raw_value(name)
        has_no_crs = type(value) is QgsRectangle or (
            isinstance(value, str) and value.count(",") == 3 and "[" not in value
        )
        return Extent(
            rectangle.xMinimum(),
            rectangle.yMinimum(),
            rectangle.xMaximum(),
            rectangle.yMaximum(),
            crs="" if has_no_crs else get_crs_wkt(crs),
        )

    def get_options(self, option_class: type[OptionsT]) -> OptionsT:
        """Return an `option_class` with the values of the parameters generated from it.

        Raises:
            UserError: If a value is invalid.
        """
        values = {
            keyword: self._get_option_value(keyword.upper(), declaration.spec)
            for keyword, declaration in option_class.get_declarations().items()
        }
        return option_class(**values)

    def format_option(self, keyword: str, value: Any) -> str:
        """Return the API `keyword` and its `value` as this algorithm's parameter: `PATCH_SIZE=9`.

        The result is empty if the algorithm has no such parameter.
        """
        name = get_parameter_name(keyword, self.algorithm.name())
        if self.has_value(f"{name}_RASTER") and not self.has_value(name):
            name = f"{name}_RASTER"
        if self.algorithm.parameterDefinition(name) is None:
            return ""
        return format_parameter(name, keyword, value)

    def _get_option_value(self, name: str, spec: OptionSpec) -> Any:
        match spec.kind:
            case OptionType.BOOLEAN:
                return self.algorithm.parameterAsBoolean(self.parameters, name, self.context)
            case OptionType.CHOICE:
                return list(spec.choices)[self.get_choice_index(name)]
            case OptionType.INTEGER:
                return self.get_integer(name)
            case OptionType.NUMBER:
                return self.get_float(name)
            case OptionType.TEXT:
                return self.get_text(name)
            case OptionType.MODEL | OptionType.FILE:
                return self.get_file(name) or None
            case OptionType.EXTENT:
                return self.get_extent(name)

    def _get_raw_value(self, name: str) -> Any:
        return self._unwrap_value(self.parameters.get(name))

    def _unwrap_value(self, value: Any) -> Any:
        """Return the value inside a source or sink definition, evaluating any expression."""
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            value = value.source
        elif isinstance(value, QgsProcessingOutputLayerDefinition):
            value = value.sink
        if isinstance(value, QgsProperty):
            value = value.value(self.context.expressionContext())[0]
        return value
