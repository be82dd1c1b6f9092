"""Post-processing a class map, and writing its polygons and its table of areas."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from ...core.atomic_outputs import AtomicOutputs
from ...core.errors import UserError, attribute_errors
from ...core.feedback import SILENT, Feedback
from ...core.redaction import redact_path
from ...core.sources import Category, RasterSource, VectorLabels
from ...geo.maps.polygons import ClassPolygonLayer
from ...geo.maps.reader import ClassMap
from ...geo.maps.sieve import NODATA_CLASS_INDEX
from ...geo.maps.vector_output import LayerWriter, OutputLayer
from ...geo.maps.writer import MapWriter
from ...options import Finished, FinishOptions
from ...protocol import NODATA_INDEX
from ..output_kinds import AREA_TABLE_OUTPUT, CLASS_MAP_OUTPUT
from .area_table import AreaTable, Zones
from .editor import DEFAULT_TILE_SIZE, MapEditor
from .legend import PostprocessLegend


def postprocess_map(
    classmap: RasterSource,
    output: str,
    options: FinishOptions = FinishOptions(),
    *,
    corrections: VectorLabels | None = None,
    zones: VectorLabels | None = None,
    polygons: str | Callable[[OutputLayer], str] | None = None,
    areas: str | None = None,
    categories: Sequence[Category] = (),
    tile_size: int = DEFAULT_TILE_SIZE,
    feedback: Feedback = SILENT,
) -> Finished:
    """Apply corrections, merge classes and remove small components, in that order.

    Args:
        classmap: The input class raster.
        output: The path of the output GeoTIFF.
        options: The merge rules, the minimum area, and the classes that are exempt from it.
        corrections: Polygons that overwrite the map. The minimum area does not affect them.
        zones: Polygons by which to subdivide the table of areas.
        polygons: The path of a polygon layer to write, or a function that stores the layer and
            returns its source.
        areas: The path of a CSV table of each class's area before and after.
        categories: The style of the map's layer in QGIS.
        tile_size: The side of a square with as many pixels as are processed at once. It affects
            memory use, but not the result.
        feedback: Receives the log and the progress.

    Returns:
        The paths that were written, and each class's area in hectares.

    Raises:
        UserError: If an input or an option is invalid, or if an output cannot be written.
    """
    class_map = ClassMap(classmap, categories)
    class_map.check_not_empty(feedback.create_stage(0, 0.05, "Reading the map"))
    if zones and not areas:
        raise UserError(
            "Zones subdivide the table of areas, which was not requested. Request that table too.",
            options={"zones": redact_path(zones.file), "areas": None},
        )
    legend = PostprocessLegend(class_map)
    editor = MapEditor(class_map, legend, corrections, options)
    area_table = AreaTable(class_map.grid, legend.classes, _open_zones(zones, class_map))
    input_files = list(class_map.files)
    for input_layer in (corrections, zones):
        input_files += input_layer.files if input_layer else []

    with (
        AtomicOutputs(input_files) as outputs,
        tempfile.TemporaryDirectory(prefix="hsimamba-", ignore_cleanup_errors=True) as directory,
    ):
        # All outputs are staged first, so that an invalid path fails before the slow steps.
        map_path = outputs.stage_output(output, CLASS_MAP_OUTPUT)
        table_path = outputs.stage_output(areas, AREA_TABLE_OUTPUT) if areas else None
        editing_end = 0.4 if polygons else 1
        polygon_layer = ClassPolygonLayer(
            map_path,
            class_map.grid,
            [legend.classes[index] for index in legend.output_indices],
            Path(directory),
            feedback.create_stage(editing_end, 1, "Tracing the polygons"),
        )
        layer_writer = None
        if isinstance(polygons, str):
            layer_writer = LayerWriter(polygon_layer, polygons, "class polygons", outputs)

        to_output_index = np.full(NODATA_CLASS_INDEX + 1, NODATA_INDEX)
        to_output_index[legend.output_indices] = range(len(legend.output_indices))
        with _create_map_writer(map_path, class_map, legend) as map_writer:
            stage = feedback.create_stage(0.05, editing_end, "Finishing")
            for tile, before, after in editor.iterate_tiles(Path(directory), tile_size, stage):
                map_writer.write(tile, to_output_index[after])
                area_table.add_window(tile, before, after)

        if table_path:
            area_table.write_csv(table_path)
        polygon_source = None
        if layer_writer:
            polygon_source = layer_writer.write()
        elif callable(polygons):
            polygon_source = polygons(polygon_layer)
        feedback.report_progress(1)

    feedback.log_messages([*legend.messages, *editor.get_messages(), *area_table.get_messages()])
    hectares = area_table.get_class_hectares()
    for name, area in (hectares or {}).items():
        decimals = 2 if area >= 0.1 else 4
        feedback.info(f"{name}: {area:,.{decimals}f} ha")
    return Finished(output, polygon_source, areas, hectares)


def _open_zones(layer: VectorLabels | None, class_map: ClassMap) -> Zones | None:
    if layer is None:
        return None
    with attribute_errors("zones", redact_path(layer.file)):
        return Zones(layer, class_map.grid)


def _create_map_writer(path: str, class_map: ClassMap, legend: PostprocessLegend) -> MapWriter:
    """Return a writer whose class indices are positions in `legend.output_indices`."""
    classes = [legend.classes[index] for index in legend.output_indices]
    has_unclassified = len(classes) > 1 and classes[-1].code == class_map.unclassified_code
    return MapWriter(
        class_map.grid,
        classes[:-1] if has_unclassified else classes,
        path,
        unclassified=classes[-1] if has_unclassified else False,
        nodata=class_map.nodata,
        training_metadata=legend.build_training_metadata(),
    )
