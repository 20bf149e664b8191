"""Synthetic faces and fingerprints. A size is (width, height), and a face is (center x, center y, side)."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps


def draw_face(side):
    """Return a grayscale cartoon face that fills a square, as in a tight crop."""
    image = Image.new("L", (100, 100), 60)
    draw = ImageDraw.Draw(image)
    draw.ellipse((10, -5, 90, 105), 170)
    for x in (32, 68):
        draw.ellipse((x - 13, 24, x + 13, 44), 120)
        draw.ellipse((x - 8, 33, x + 8, 41), 40)
        draw.ellipse((x - 11, 48, x + 11, 66), 195)
    draw.rectangle((46, 25, 54, 58), 215)
    draw.ellipse((39, 59, 61, 66), 100)
    draw.ellipse((34, 75, 66, 82), 80)
    return image.filter(ImageFilter.GaussianBlur(2.5)).resize((side, side), Image.Resampling.BICUBIC)


def draw_scene(size=(640, 480), faces=((400, 200, 150),)):
    """Return grayscale faces on a vertical gradient."""
    image = Image.linear_gradient("L").resize(size).point(lambda level: 40 + level // 4)
    for x, y, side in faces:
        image.paste(draw_face(side), (x - side // 2, y - side // 2))
    return image


def draw_portrait(size=(400, 300), faces=((200, 150, 160),), noise_sigma=5):
    """Return skin-colored faces on a horizontal gradient from green to blue, with noise for sharpness."""
    gradient = Image.linear_gradient("L").transpose(Image.Transpose.ROTATE_90).resize(size)
    image = ImageOps.colorize(gradient, (40, 90, 40), (70, 80, 150))
    for x, y, side in faces:
        mask = Image.new("L", (side, side))
        ImageDraw.Draw(mask).ellipse((side * 0.08, -side * 0.05, side * 0.92, side * 1.05), 255)
        face = ImageOps.colorize(draw_face(side), "black", (255, 235, 220), (190, 130, 105))
        image.paste(face, (x - side // 2, y - side // 2), mask)
    noise = np.random.default_rng(0).normal(0, noise_sigma, (*size[::-1], 1))
    return Image.fromarray((image + noise).clip(0, 255).astype(np.uint8))


def draw_rings(size=(312, 372), center=(156, 186), radii=(90, 120)):
    """Return noise-free concentric rings in an ellipse, on a light background."""
    y, x = np.indices(size[::-1]) - np.reshape(center[::-1], (2, 1, 1))
    rings = 140 + 90 * np.sin(np.hypot(x, y) / 1.5)
    background = np.random.default_rng(0).normal(235, 1.5, x.shape)
    is_foreground = np.hypot(x / radii[0], y / radii[1]) < 1
    return Image.fromarray(np.where(is_foreground, rings, background).astype(np.uint8))


def draw_fingerprint(seed, size=(312, 372), radii=(110, 140), period=9):
    """Return rings with phase, pressure and sensor noise, which pass the fingerprint check."""
    rng = np.random.default_rng(seed)
    y, x = np.indices(size[::-1]) - np.reshape(size[::-1], (2, 1, 1)) / 2
    phase_noise = _upsample_noise(rng.normal(0, 1.5, (6, 6)), size)
    pressure_noise = _upsample_noise(rng.normal(0, 22, size[::-1])[::5, ::5], size)
    ridges = 130 + 55 * np.sin(2 * np.pi * np.hypot(x, y) / period + phase_noise) + pressure_noise
    is_foreground = np.hypot(x / radii[0], y / radii[1]) < 1
    pixels = np.where(is_foreground, ridges + rng.normal(0, 8, x.shape), rng.normal(235, 1, x.shape))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def _upsample_noise(noise, size):
    return np.asarray(Image.fromarray(noise.astype(np.float32)).resize(size))
