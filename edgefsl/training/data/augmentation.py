"""Random changes to a whole batch at once, on the device that trains: no worker processes and no per-photo Python."""

import math
from dataclasses import dataclass

import torch
from torch.nn import functional


@dataclass(frozen=True, kw_only=True)
class Augmentation:
    """The limits of each change."""

    least_area: float = 1.0  # share of the image that a crop keeps
    stretch: float = 1.0  # ratio of a crop's sides
    shift: float = 0.0  # share of the side by which a crop may pass the edge
    turn: float = 0.0  # degrees
    flip: bool = False
    jitter: float = 0.0  # brightness, contrast and saturation factors lie in 1 ± jitter

    def __call__(self, pixels: torch.Tensor) -> torch.Tensor:
        """Change each of (N, 3, S, S) RGB images on the 0-1 scale in its own way, by torch's random state."""
        if self == Augmentation():
            return pixels

        def uniform(low: float, high: float) -> torch.Tensor:
            return pixels.new_empty(len(pixels)).uniform_(low, high)

        side = uniform(self.least_area, 1).sqrt()
        aspect = self.stretch ** uniform(-0.5, 0.5)
        width, height = (side * aspect).clamp(max=1), (side / aspect).clamp(max=1)
        x, y = (uniform(-1, 1) * (1 - extent + 2 * self.shift) for extent in (width, height))
        if self.flip:
            width = torch.where(uniform(0, 1) < 0.5, -width, width)
        angle = uniform(-1, 1) * math.radians(self.turn)
        cos, sin = angle.cos(), angle.sin()
        transform = torch.stack([width * cos, -height * sin, x, width * sin, height * cos, y], 1).view(-1, 2, 3)
        grid = functional.affine_grid(transform, list(pixels.shape), align_corners=False)
        # Interpolating would blur tiny images, which are never blurred at test time.
        mode = "nearest" if self.least_area == 1 and not self.turn else "bilinear"
        pixels = functional.grid_sample(pixels, grid, mode, "border", align_corners=False)
        if not self.jitter:
            return pixels
        brightness, contrast, saturation = (uniform(1 - self.jitter, 1 + self.jitter).view(-1, 1, 1, 1) for _ in "bcs")
        grey = pixels.mean(1, keepdim=True)
        pixels = torch.lerp(grey, pixels, saturation)
        return torch.lerp(grey.mean((2, 3), keepdim=True), pixels, contrast).mul_(brightness).clamp_(0, 1)


AUGMENTATIONS = {
    "photos": Augmentation(least_area=0.3, stretch=4 / 3, turn=15, flip=True, jitter=0.3),
    "shift": Augmentation(shift=0.1, flip=True),
    "strokes": Augmentation(least_area=0.7, stretch=1.25, shift=0.05, turn=12),
    "none": Augmentation(),
}
