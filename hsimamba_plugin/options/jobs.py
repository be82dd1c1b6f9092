"""The options of each job.

A field's name is public. It is the API keyword, the command's flag (with hyphens) and the
Processing parameter (in upper case). Each field's spec documents it.
"""

from dataclasses import dataclass

from ..core.errors import UserError
from ..core.sources import MaskSource, RasterSource, VectorLabels
from ..geo.grid.grid import Extent
from .declarations import Options, OptionSpec, OptionType, declare_option

_DEVICE_SPEC = OptionSpec(
    OptionType.CHOICE, "Device", choices={"auto": "Automatic", "cpu": "CPU", "gpu": "GPU"}
)
_OTHER_THRESHOLD_SPEC = OptionSpec(
    OptionType.NUMBER,
    'Score below which a pixel is "Other"',
    'From 0 to 1; a lower value assigns more pixels to the trained classes. Setting it adds "Other"'
    " to any map. If not set, the model's threshold is used, which is 0.5 by default.",
    maximum=1,
)
_NETWORK_DEFAULT_HELP = "If not set, the network's default."


@dataclass(frozen=True)
class TrainOptions(Options):
    """Options for training a model.

    Attributes:
        ablations: Components of the network to disable. Benchmarks set it; no interface does.
    """

    detail: str = declare_option(
        "automatic",
        OptionSpec(
            OptionType.CHOICE,
            "Detail",
            "The weight of a pixel's neighbourhood. Automatic selects it from the labels and the "
            "image.",
            choices={
                "automatic": "Automatic",
                "fine": "Fine: single pixels",
                "medium": "Medium: small objects",
                "coarse": "Coarse: whole fields",
            },
        ),
    )
    other_class: bool = declare_option(
        False,
        OptionSpec(
            OptionType.BOOLEAN,
            'Map what is unlike every class as "Other"',
            "Always on with one class.",
            advanced=False,
        ),
    )
    other_threshold: float | None = declare_option(None, _OTHER_THRESHOLD_SPEC)
    architecture: str = declare_option(
        "default",
        OptionSpec(
            OptionType.CHOICE,
            "Network",
            choices={"default": "HSIMamba (default)", "published": "HSIMamba as published"},
        ),
    )
    folds: int = declare_option(
        4,
        OptionSpec(
            OptionType.INTEGER,
            "Folds of the accuracy estimate",
            "0 skips the cross-validation. This never changes the model or the map.",
        ),
    )
    seed: int = declare_option(
        0, OptionSpec(OptionType.INTEGER, "Random seed", minimum=-(2**63), maximum=2**64)
    )
    device: str = declare_option("auto", _DEVICE_SPEC)
    patch_size: int | None = declare_option(
        None,
        OptionSpec(OptionType.INTEGER, "Patch size in pixels", _NETWORK_DEFAULT_HELP, minimum=1),
    )
    epochs: int | None = declare_option(
        None, OptionSpec(OptionType.INTEGER, "Epochs", _NETWORK_DEFAULT_HELP, minimum=1)
    )
    exclude_bands: str = declare_option(
        "",
        OptionSpec(
            OptionType.TEXT,
            "Bands to leave out",
            'Band numbers from 1 or wavelengths, such as "1-5, 1340-1450 nm". Constant, empty and '
            "flagged bands are always excluded.",
        ),
    )
    base_model: str | None = declare_option(
        None,
        OptionSpec(
            OptionType.MODEL,
            "Model to start from",
            "Fine-tune this model. It keeps the classes that you do not label again.",
        ),
    )
    legend: str | None = declare_option(
        None,
        OptionSpec(
            OptionType.FILE,
            "Legend",
            "Sets the class codes, names and colours: a table with those columns, or a class map.",
        ),
    )
    ablations: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.architecture == "published" and self.detail != "automatic":
            raise UserError(
                "The published network has no detail setting. Set its patch size instead.",
                options={"architecture": self.architecture, "detail": self.detail},
            )
        if self.legend and self.base_model:
            raise UserError(
                "A base model has its own legend. Omit one of the two options.",
                options={"legend": self.legend, "base_model": self.base_model},
            )
        if self.folds == 1:
            raise UserError(
                "Cross-validation needs at least 2 folds. Specify 2 or more, or 0 to skip it.",
                options={"folds": self.folds},
            )


@dataclass(frozen=True)
class MapOptions(Options):
    """Options for writing a class map."""

    extent: Extent | None = declare_option(
        None,
        OptionSpec(
            OptionType.EXTENT, "Extent to classify", "Crops the map, to whole pixels of the image."
        ),
    )
    min_confidence: float = declare_option(
        0.0,
        OptionSpec(
            OptionType.NUMBER,
            "Minimum confidence",
            'From 0 to 1. Pixels below it become "unclassified".',
            maximum=1,
        ),
    )
    device: str = declare_option("auto", _DEVICE_SPEC)


@dataclass(frozen=True)
class ClassifyOptions(MapOptions):
    """Options for classifying an image with a model that may have been trained on another image."""

    adapt: bool = declare_option(
        True,
        OptionSpec(
            OptionType.BOOLEAN,
            "Correct for this image's light and calibration",
            "The radiometric correction uses no labels, and applies only if the image needs it.",
        ),
    )
    other_threshold: float | None = declare_option(None, _OTHER_THRESHOLD_SPEC)


@dataclass(frozen=True)
class MaskOptions(Options):
    """Options for interpreting a mask raster."""

    mask_values: str = declare_option(
        "",
        OptionSpec(
            OptionType.TEXT,
            "Mask values to leave out",
            'Values ("1", "3, 8-10", ">40"), bits from 0 ("bits 1-4"), or a preset for clouds: '
            '"sentinel2" (SCL), "landsat" (QA_PIXEL) or "enmap". If not set, the preset that '
            "matches the file's name, or else 0 and nodata.",
            advanced=False,
        ),
    )
    mask_buffer: int = declare_option(
        0,
        OptionSpec(
            OptionType.INTEGER, "Buffer around masked values, in pixels of the image", maximum=100
        ),
    )

    def build_masking(
        self, raster: RasterSource | None, polygons: VectorLabels | None
    ) -> MaskSource:
        """Combine these options with the mask layers.

        Args:
            raster: The mask raster, if any.
            polygons: The study area, if any.

        Raises:
            UserError: If mask values or a buffer are set without a mask raster.
        """
        raster_options = {"mask_values": self.mask_values.strip(), "mask_buffer": self.mask_buffer}
        specified_options = {name: value for name, value in raster_options.items() if value}
        if specified_options and not raster:
            raise UserError(
                "Mask values and a mask buffer belong to a mask raster. Specify that raster too.",
                options=specified_options,
            )
        return MaskSource(raster, self.mask_values, self.mask_buffer, polygons)


@dataclass(frozen=True)
class StackOptions(Options):
    """Options for stacking rasters."""

    sensor: str = declare_option(
        "auto",
        OptionSpec(
            OptionType.CHOICE,
            "Sensor",
            "For band files whose names do not identify the product, such as B04.tif.",
            choices={
                "auto": "From the files' names",
                "sentinel2": "Sentinel-2",
                "landsat8": "Landsat 8 or 9",
                "landsat7": "Landsat 7",
                "landsat5": "Landsat 4 or 5 (TM)",
            },
            advanced=False,
        ),
    )
    resolution: float | None = declare_option(
        None,
        OptionSpec(
            OptionType.NUMBER,
            "Pixel size",
            "In the unit of the first image's CRS. If not set, that of the finest spectral band.",
            advanced=False,
        ),
    )


@dataclass(frozen=True)
class ExportOptions(Options):
    """Options for exporting spectra."""

    each_pixel: bool = declare_option(
        False,
        OptionSpec(
            OptionType.BOOLEAN,
            "A spectrum for each pixel",
            "Up to 200 per class, instead of each feature's mean spectrum.",
            advanced=False,
        ),
    )


@dataclass(frozen=True)
class FinishOptions(Options):
    """Options for post-processing a class map."""

    merge: str = declare_option(
        "",
        OptionSpec(
            OptionType.TEXT,
            "Classes to merge",
            'Names or codes, such as "Oak, Pine = Forest; 4 = 3", or a table of two columns.',
            advanced=False,
        ),
    )
    min_area: float = declare_option(
        0.0,
        OptionSpec(
            OptionType.NUMBER,
            "Minimum area in hectares",
            "Smaller patches join their largest neighbour, unless they were corrected.",
            advanced=False,
        ),
    )
    keep: str = declare_option(
        "",
        OptionSpec(
            OptionType.TEXT,
            "Classes to keep at any size",
            'Names or codes, such as "Road, Pond".',
            advanced=False,
        ),
    )


@dataclass(frozen=True)
class AssessOptions(Options):
    """Options for assessing a class map."""

    pairs: str = declare_option(
        "",
        OptionSpec(
            OptionType.TEXT,
            "Which reference class is which mapped class",
            'Such as "Oak, Pine = Forest; Lake = Water", or a table of two columns. Other classes '
            "are paired by name or code.",
            advanced=False,
        ),
    )


# The spec of every option, by its API keyword. Options of the same name share one spec.
OPTION_SPECS = {
    name: declaration.spec
    for option_class in (
        TrainOptions,
        ClassifyOptions,
        MaskOptions,
        StackOptions,
        ExportOptions,
        FinishOptions,
        AssessOptions,
    )
    for name, declaration in option_class.get_declarations().items()
}
