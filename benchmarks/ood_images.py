"""Out-of-distribution images with no face or fingerprint: scikit-image's samples and synthetic patterns."""

from pathlib import Path

import numpy as np
import skimage
from PIL import Image, ImageDraw, ImageFont

_SAMPLES_WITH_FACES = ("astronaut", "camera")


def create_ood_images(size: tuple[int, int]) -> list[Image.Image]:
    """Return each grayscale image and three random crops of it, all resized to `size` (width, height)."""
    paths = sorted(Path(skimage.__file__).with_name("data").glob("*.[pj][np]g"))
    samples = [Image.open(path).convert("L") for path in paths if path.stem not in _SAMPLES_WITH_FACES]
    rng = np.random.default_rng(0)
    images = []
    for image in samples + _generate_patterns():
        images.append(image.resize(size))
        for fraction in rng.uniform(0.3, 0.9, 3).tolist():
            left, top = ((1 - fraction) * rng.random(2) * image.size).tolist()
            box = (left, top, left + fraction * image.width, top + fraction * image.height)
            images.append(image.resize(size, box=box))
    return images


def _generate_patterns() -> list[Image.Image]:
    rng = np.random.default_rng(0)
    y, x = np.indices((400, 400))
    uniform_noise = rng.integers(0, 256, x.shape)
    gaussian_noise = rng.normal(128, 30, x.shape)
    noisy_gradient = 100 + x / 4 + rng.normal(0, 3, x.shape)
    stripes = 128 + 80 * np.sin((x + 0.3 * y) / 1.4)
    rings = 128 + 80 * np.sin(np.hypot(x - 200, y - 200) / 1.4)
    checkerboards = [(x // cell_size + y // cell_size) % 2 * 255 for cell_size in (4, 8, 16)]
    arrays = [uniform_noise, gaussian_noise, noisy_gradient, stripes, rings, *checkerboards]
    text_page = Image.new("L", (400, 400), 255)
    text = "The quick brown fox jumps over the lazy dog, again and again.\n" * 26
    ImageDraw.Draw(text_page).multiline_text((2, 2), text, font=ImageFont.load_default(13))
    return [text_page, *(Image.fromarray(array.clip(0, 255).astype(np.uint8)) for array in arrays)]
