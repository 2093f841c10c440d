"""Segmentation masks keep their class numbers when they are decoded, shrunk or turned."""

from pathlib import Path

import numpy as np
import pytest
from pictures import noise, pixels_of, png, save
from PIL import Image
from support import convert, notes

import npy2tfrec
from npy2tfrec import SourceError

MASKS = {"image": "imgs/{id}.jpg", "mask": "seg/{id}.png"}


def test_a_mask_keeps_its_palette_indices():
    indices = np.kron(np.array([[0, 3], [255, 7]], "uint8"), np.ones((4, 4), "uint8"))
    for name in "ab":
        save(f"imgs/{name}.jpg", noise(8, 8))
        (mask := Image.fromarray(indices)).putpalette(noise(16, 16).tobytes())
        save(f"seg/{name}.png", mask)
    whole, shrunk = convert(MASKS, label="mask"), convert(MASKS, label="mask", resize=2)
    for manifest, options, step in ((whole, {}, 1), (whole, {"image_size": (2, 2)}, 4), (shrunk, {}, 4)):
        [(x, y)] = npy2tfrec.batches(manifest, **options)
        assert y.shape == (*x.shape[:3], 1) and np.array_equal(y[1, ..., 0], indices[::step, ::step])
        assert np.array_equal(npy2tfrec.rows(manifest, **options)[1]["mask"], y[1])
    [(x, y)] = npy2tfrec.batches(whole, features="image", label="image", image_size=(3, 3))
    assert np.array_equal(x, y)
    save("seg/b.png", indices[:4])
    with pytest.raises(SourceError, match='(?s)b.png.* is 8 x 4, and its image 8 x 8.*allow="mask-fit"'):
        convert(MASKS, label="mask")
    assert convert(MASKS, label="mask", allow="mask-fit").splits["train"].rows == 2
    save("seg/b.png", indices[::2, ::2])
    [(_, y)] = npy2tfrec.batches(convert(MASKS, label="mask"), image_size=(8, 8))
    assert np.array_equal(y[1, ..., 0], indices)


def test_a_shrunk_mask_keeps_indices_beyond_its_palette():
    save("imgs/a.jpg", noise(8, 8)), save("seg/a.png", noise(1, 1))
    (mask := Image.fromarray(np.kron(np.uint8([[0, 1], [2, 255]]), np.ones((4, 4), "uint8")))).putpalette(b"abcdefghi")
    mask.save("seg/a.png", "BMP")
    assert pixels_of(convert(MASKS, label="mask", resize=2), name="mask")[0].ravel().tolist() == [0, 1, 2, 255]


@pytest.mark.parametrize(
    ("content", "values"),
    [
        (png(2, 1, 4, 0, b"\0\x1f"), [1, 15]),
        (png(2, 1, 2, 0, b"\0\x70"), [1, 3]),
        (b"P5 2 1 3\n\0\2", [0, 2]),
        (b"P5 2 1 4095\n\0\0\0\1", [0, 1]),
        (png(2, 1, 1, 0, b"\0\x40"), [0, 1]),
        (png(2, 1, 8, 0, b"\0\0\1"), [0, 1]),
        (b"P5 2 1 255\n\0\1", [0, 1]),
        (b"P2 2 1 255\n0 1", [0, 1]),
        (b"P5 2 1 65535\n\0\0\0\1", [0, 1]),
    ],
    ids=range(9),
)
def test_a_mask_of_any_depth_gives_the_numbers_in_its_file(content, values):
    save("imgs/a.jpg", noise(1, 2)), save("seg/a.png", noise(1, 1))
    Path("seg/a.png").write_bytes(content)
    assert pixels_of(convert(MASKS, label="mask"), name="mask")[0].ravel().tolist() == values


def test_a_mask_of_two_bits_keeps_its_numbers_when_it_is_shrunk():
    save("imgs/a.jpg", noise(2, 4)), save("seg/a.png", noise(1, 1))
    Path("seg/a.png").write_bytes(png(4, 2, 2, 0, b"\0\x5f" * 2))
    assert pixels_of(convert(MASKS, label="mask", resize=1), name="mask")[0].ravel().tolist() == [1, 3]


@pytest.mark.parametrize("resize", [None, 2])
def test_a_mask_of_the_stored_pixels_is_turned_with_its_image(resize):
    stored, grown = np.arange(6, dtype="uint8").reshape(2, 3), np.ones((4, 4), "uint8")
    upright = np.rot90(stored, -1)
    for name, orientation, mask in (("a", 6, stored), ("b", 6, upright), ("c", 3, stored), ("d", None, stored)):
        save(f"imgs/{name}.jpg", noise(8, 12), orientation), save(f"seg/{name}.png", np.kron(mask, grown))
    with pytest.raises(SourceError, match='(?s)c.png.*lacks the EXIF rotation.*allow="mask-fit"'):
        convert(MASKS, label="mask", resize=resize)
    manifest, step = convert(MASKS, label="mask", resize=resize, allow="mask-fit"), 1 if resize else 4
    found = [mask[::step, ::step, 0].tolist() for mask in pixels_of(manifest, name="mask")]
    assert found == [upright.tolist()] * 2 + [stored.tolist()] * 2
    assert "turned upright with it: 1" in notes(manifest) and "on the upright image: 1" in notes(manifest)
    assert "another size" not in notes(manifest)
