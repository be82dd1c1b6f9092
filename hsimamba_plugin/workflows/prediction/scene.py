"""An open image, with its mask and with its bands matched to a model's."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from ...core.feedback import Feedback
from ...core.sources import MaskSource, RasterSource
from ...core.window import Window
from ...geo.grid.georeference import compute_extent_window
from ...geo.grid.grid import Extent
from ...geo.image.band_statistics import match_image_bands
from ...geo.image.cube import Cube
from ...geo.image.mask import Mask
from ...geo.labels.study_area import open_mask
from ...modelcard import ModelCard
from ...protocol import BandMatch, RadiometricCorrection


@dataclass(frozen=True)
class StreamingConfig:
    """The sizes in which a scene is read and classified. They affect speed and memory only.

    Attributes:
        chunk_bytes: The target size of one read.
        window_height: The base height of an output window, in pixels.
        strip_width: The width of a column strip in pixels, or None to derive it from the model.
    """

    chunk_bytes: int = 12 * 2**20
    window_height: int = 256
    strip_width: int | None = None


@dataclass(frozen=True)
class Scene:
    """An open image, prepared for one model.

    Attributes:
        cube: The image.
        band_match: The transform from the image's bands to the model's.
        mask: The pixels to use, or None for all.
        extent_window: The window to classify, or None for the full image.
        streaming: The sizes in which to read and classify it.
    """

    cube: Cube
    band_match: BandMatch
    mask: Mask | None = None
    extent_window: Window | None = None
    streaming: StreamingConfig = StreamingConfig()

    @property
    def bands_to_read(self) -> list[int]:
        """The indices of the matched bands, and of others where reading those too is faster."""
        return self.cube.choose_bands_to_read(self.band_match.band_indices)

    @property
    def input_files(self) -> list[str]:
        """The files of the image and the mask, which no output may replace."""
        return self.cube.files + (self.mask.files if self.mask else [])


@contextmanager
def open_scene(
    image: RasterSource,
    card: ModelCard,
    mask: MaskSource | None,
    feedback: Feedback,
    correction: RadiometricCorrection | None = None,
    extent: Extent | None = None,
) -> Iterator[Scene]:
    """Open an image, and match its bands to a model's.

    Args:
        image: The image to open.
        card: The model's card.
        mask: The mask and the study area, if any.
        feedback: Receives the mask's coverage and the result of the band matching.
        correction: An initial radiometric correction, such as that of the image's mosaic.
        extent: The extent to classify, or None for the full image.

    Raises:
        UserError: If the image is incompatible with the model, or lies outside the mask or extent.
    """
    with Cube(image) as cube:
        image_mask = open_mask(mask, cube.grid)
        if image_mask:
            image_mask.check_overlap()
            feedback.log_messages([image_mask.describe_coverage(cube.name)])
        extent_window = compute_extent_window(cube.grid, extent)
        band_match, messages = match_image_bands(
            card.bands, cube, image_mask, extent_window, feedback=feedback
        )
        feedback.log_messages(messages)
        yield Scene(cube, replace(band_match, correction=correction), image_mask, extent_window)
