"""Small image files, and their pixels as a dataset gives them."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

import npy2tfrec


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


def pixels_of(manifest, split=None, name="image", **options):
    return [row[name] for row in npy2tfrec.rows(manifest, split, **options)]


def class_folders(root="photos", each=6, classes=("cat", "dog")):
    made = {f"{name}/{n}.png": noise(6, 8, seed=f"{name}{n}") for name in classes for n in range(each)}
    for path, pixels in made.items():
        save(f"{root}/{path}", pixels)
    return made


def png(width, height, bits, colour, data=b""):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")
