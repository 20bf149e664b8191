"""Array types shared by the operations and their CPU implementations."""

from jaxtyping import Array, Float

FeatureMaps = Float[Array, "_batch _height _width _channels"]
Kernel = Float[Array, "_kernel_height _kernel_width _in_channels _out_channels"]
PadWidths = tuple[tuple[int, int], ...]  # The padding widths ((top, bottom), (left, right)), in pixels.
