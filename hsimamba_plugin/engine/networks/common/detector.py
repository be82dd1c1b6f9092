"""The PyTorch module that holds the target detector's tensors."""

from torch import Tensor, nn

from ....modelcard.tensor_schema import TensorSchema
from .builders import register_buffers
from .detector_scoring import TargetScorer


class Detector(nn.Module):
    """The tensors of a `TargetScorer`, which documents them. They are fitted in closed form."""

    matched_filter: Tensor
    bias: Tensor
    kernel_scale: Tensor
    kernel_centres: Tensor
    kernel_weights: Tensor
    smoothing_weight: Tensor

    def __init__(self, schema: TensorSchema) -> None:
        super().__init__()
        register_buffers(self, schema)

    @property
    def scorer(self) -> TargetScorer:
        """The forward pass, which shares this module's tensors."""
        return TargetScorer.from_tensors(dict(self.named_buffers()))

    def forward(self, values: Tensor) -> Tensor:
        """Return the unsmoothed logit of each of the encoded `values` (channel, pixel)."""
        return self.scorer.compute_logits(values)
