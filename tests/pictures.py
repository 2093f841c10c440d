"""Small image files."""

import io
import zlib
from pathlib import Path

import numpy as np
from PIL import Image


def noise(height, width, seed=0):
    return np.random.default_rng(zlib.crc32(str(seed).encode())).integers(256, size=(height, width, 3), dtype="uint8")


def encoded(pixels, format, mode=None, **options):
    (image := Image.fromarray(pixels)).convert(mode or image.mode).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def save(path, pixels, orientation=None):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (exif := Image.Exif())[274] = orientation or 1
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(path, **({"exif": exif} if orientation else {}))
