"""Decoding, turning and resizing images, against Pillow and stock TensorFlow."""

import io
import json
import pickle
import struct
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pictures import class_folders, encoded, noise, pixels_of, save
from PIL import Image, ImageOps
from support import arrays, convert, notes, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError


def test_load_batches_and_rows_give_the_pixels_and_the_parser_the_bytes(tf):
    made = class_folders()
    manifest = convert("photos")
    assert (manifest.inputs, manifest.labels, manifest.ids) == (("image",), ("label",), ("id",))
    assert manifest.format_version == 2 and manifest.class_names() == ["cat", "dog"]
    assert [row["id"].decode() for row in npy2tfrec.rows(manifest)] == list(made)
    for options in ({}, {"image_size": (5, 3)}, {"image_size": (9, 9), "channels": 1}):
        dataset = npy2tfrec.load(manifest, encode="labels", **options)
        [(x, y)], [(same, _)] = dataset.as_numpy_iterator(), npy2tfrec.batches(manifest, **options)
        rows = pickle.loads(pickle.dumps(npy2tfrec.rows(manifest, **options)))
        assert dataset.element_spec[0].shape[1:] == (*options.get("image_size", (6, 8)), options.get("channels", 3))
        assert x.dtype == np.uint8 and y.tolist() == [0] * 6 + [1] * 6
        assert all(np.array_equal(x, other) for other in (same, rows[:]["image"], [row["image"] for row in rows]))
        assert options or np.array_equal(x, list(made.values()))
    assert rows[:0]["image"].shape == (0, 9, 9, 1)
    contents = [Path("photos", path).read_bytes() for path in made]
    records = next(iter(tf.data.TFRecordDataset(manifest.shard_paths()).batch(12)))
    assert npy2tfrec.parser(manifest)(records)["image"].numpy().tolist() == contents
    assert arrays(manifest, decode=False)["image"].tolist() == contents


def test_a_dirty_folder_gives_rgb_as_pillow_shows_it():
    photo = Image.fromarray(noise(8, 8))
    named = {
        "A.JPG": "RGB",
        "b.jpeg": "CMYK",
        "c.PNG": "P",
        "d.png": "RGBA",
        "e.png": "LA",
        "f.bmp": "1",
        "_g.png": "L",
    }
    Path("photos/_odd").mkdir(parents=True)
    for name, mode in named.items():
        photo.convert(mode).save(f"photos/_odd/{name}")
    photo.save("photos/_odd/really_png.jpg", "PNG")
    photo.convert("P").save("photos/_odd/see_through.png", transparency=bytes(range(200)))
    photo.save("photos/_odd/moving.gif", save_all=True, append_images=[ImageOps.invert(photo)])
    litter = ["Thumbs.db", "_odd/.DS_Store", "_odd/._A.JPG", "__MACOSX/A.JPG", "LICENSE.txt", "_odd/x.heic"]
    write({f"photos/{name}": "not an image" for name in litter})
    with pytest.raises(SourceError, match='(?s)would be left out.*x.heic.*allow="passed-over"'):
        convert("photos")
    manifest = convert("photos", allow="passed-over")
    rows = npy2tfrec.rows(manifest)
    assert len(rows) == 10
    for row in rows:
        with Image.open(f"photos/{row['id'].decode()}") as image:
            assert np.array_equal(row["image"], np.asarray(image.convert("RGBA"))[..., :3]), row["id"]
    assert "2 other files" in notes(manifest) and "several frames" in notes(manifest)
    assert pixels_of(manifest, channels=4)[4][..., 3].min() == 255


@pytest.mark.parametrize("extension", ["png", "jpg", "tif", "webp"])
def test_every_exif_orientation_is_set_upright(extension):
    for orientation in range(1, 9):
        save(f"photos/{orientation}.{extension}", noise(16, 32), orientation)
    whole, shrunk = convert("photos"), convert("photos", resize=8)
    with Image.open(f"photos/1.{extension}") as image:
        stored = np.asarray(image)
    for orientation, pixels in enumerate(pixels_of(whole), 1):
        turned = stored.swapaxes(0, 1) if orientation > 4 else stored
        upright = turned[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]
        assert pixels.shape == ((32, 16, 3) if orientation > 4 else (16, 32, 3))
        assert np.array_equal(pixels, upright)
        assert pixels_of(shrunk)[orientation - 1].shape == ((16, 8, 3) if orientation > 4 else (8, 16, 3))
    assert arrays(whole, image_size=(4, 6))["image"].shape == (8, 4, 6, 3)


def test_differing_sizes_name_image_size_before_anything_is_read():
    save("photos/a.png", noise(4, 4)), save("photos/b.png", noise(4, 5))
    manifest = convert("photos", stats=False)
    with pytest.raises(UsageError, match="4 to 5 wide.*\n.*image_size"):
        npy2tfrec.batches(manifest)
    with pytest.raises(UsageError, match="image_size"):
        npy2tfrec.rows(manifest)[:]
    assert npy2tfrec.rows(manifest)[1]["image"].shape == (4, 5, 3)


def test_a_jpeg_that_the_decoder_shrinks_looks_like_one_that_is_resized():
    y, x = np.mgrid[:803, :1205]
    save("photos/a.jpg", np.dstack([x / 5, y / 4, 128 + 100 * np.sin(x / 40)]).astype("uint8"))
    with Image.open("photos/a.jpg") as image:
        expected = np.asarray(image.resize((120, 90), Image.BILINEAR)).astype(int)
    assert np.abs(pixels_of(convert("photos"), image_size=(90, 120))[0] - expected).mean() < 1
    assert [p.shape for n in (200, 900) for p in pixels_of(convert("photos", resize=n))] == [
        (200, 300, 3),
        (803, 1205, 3),
    ]
    assert arrays(convert("photos", resize=803), decode=False)["image"][0] == Path("photos/a.jpg").read_bytes()


def sizes_to_resize():
    """Either side of each limit and each loop's end in the C library, and seeded others."""
    rng = np.random.default_rng(0)
    yield from (((15, 9), (7, 20)), ((16, 1), (1, 1)), ((63, 5), (64, 65)), ((64, 64), (2, 2)), ((65, 65), (2, 2)))
    yield from (((500, 375), (224, 224)), ((299, 224), (224, 224)), ((4096, 2), (128, 3)), ((4097, 2), (129, 1)))
    yield from (tuple(map(tuple, rng.integers([[16], [4]], 200, (2, 2)).tolist())) for _ in range(12))


@pytest.mark.slow
@pytest.mark.parametrize("channels", [1, 3])
def test_resizing_is_within_one_level_of_pillows_and_keeps_plain_colours(channels):
    sizes, mode = list(sizes_to_resize()), "L" if channels == 1 else "RGB"
    for number, ((width, height), _) in enumerate(sizes):
        for kind, pixels in enumerate((noise(height, width), noise(height, width) // 128 * 255)):
            save(f"photos/{number:02}-{kind}.png", pixels)
        save(f"photos/{number:02}-2.png", np.full((height, width, 3), (255, 1, 12 * number), "uint8"))
    manifest = convert("photos")
    for number, (_, size) in enumerate(sizes):
        rows = npy2tfrec.rows(manifest, image_size=size[::-1], channels=channels)
        for kind, tolerance in enumerate((1, 1, 0)):
            with Image.open(f"photos/{number:02}-{kind}.png") as image:
                expected = np.atleast_3d(image.convert(mode).resize(size, Image.BILINEAR)).astype(int)
            found = rows[3 * number + kind]["image"]
            assert found.shape == expected.shape and np.abs(found - expected).max() <= tolerance, sizes[number]
            assert found.size < 1000 or abs((found - expected).mean()) < 0.1


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_jpeg_that_ends_within_a_shrunk_pixel_is_resized_upright(orientation):
    save("photos/a.jpg", noise(203, 301), orientation)
    with Image.open("photos/a.jpg") as image:
        stored_size = (40, 50) if orientation > 4 else (50, 40)
        _, box = image.draft(None, stored_size)
        expected = np.asarray(ImageOps.exif_transpose(image.resize(stored_size, Image.BILINEAR, box)), int)
    assert box[2] % 1 and np.abs(pixels_of(convert("photos"), image_size=(40, 50))[0] - expected).max() <= 1


def jpegs():
    """Of each kind, and then with seeded damage to their headers."""
    pixels, rng = noise(43, 77), np.random.default_rng(0)
    (exif := Image.Exif())[274] = 6
    plain, turned = encoded(pixels, "JPEG"), encoded(pixels, "JPEG", exif=exif)
    frame, scan, app1 = plain.index(b"\xff\xc0"), plain.index(b"\xff\xda"), turned[20 : turned.index(b"\xff\xdb")]
    thumbnail = encoded(noise(8, 8), "JPEG")
    stereo = encoded(pixels, "MPO", save_all=True, append_images=[Image.new("RGB", (9, 9))])
    kinds = [plain, turned, stereo, plain + b"trailer", *(encoded(pixels, "JPEG", mode) for mode in ("L", "CMYK"))]
    options = ("progressive", "subsampling", "keep_rgb", "restart_marker_rows")
    kinds += [encoded(pixels, "JPEG", **{option: 1}) for option in options]
    inserts = (app1, app1 * 2, b"\xff\xff", b"junk", b"\xff\xe2" + struct.pack(">H", len(thumbnail) + 2) + thumbnail)
    kinds += [plain[:at] + insert + plain[at:] for at in (frame, scan) for insert in inserts]
    wider_frame = plain[frame : frame + 7] + b"\1\1" + plain[frame + 9 : frame + 19]
    yield from (*kinds, plain[:scan], plain[:scan] + wider_frame + plain[scan:])
    for data in map(bytearray, kinds * 8):
        data[rng.integers(frame - 4, frame + 24)] = rng.choice([0, 1, 2, 4, 12, 0xC0, 0xDA, 0xFF])
        yield bytes(data)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_jpeg_is_read_as_pillow_does_it_unless_it_lacks_pixels():
    expected = {}
    Path("photos").mkdir()
    for number, data in enumerate(jpegs()):
        Path(f"photos/{number}.jpg").write_bytes(data)
        with suppress(OSError), Image.open(io.BytesIO(data)) as image:
            # Where damage has made the size larger, Pillow makes up the pixels that have no data.
            if image.width <= 80 and image.height <= 48:
                expected[f"{number}.jpg"] = np.asarray(ImageOps.exif_transpose(image).convert("RGB"))
    found = {row["id"].decode(): row["image"] for row in npy2tfrec.rows(convert("photos", on_error="skip"))}
    assert 20 < len(found) < number - 20 and found.keys() == expected.keys()
    assert all(np.array_equal(found[name], expected[name]) for name in found)


def test_resizing_does_not_depend_on_how_pillow_lays_out_its_memory():
    save("photos/a.png", noise(90, 67))
    manifest, core = convert("photos"), Image.core
    [expected], settings = pixels_of(manifest, image_size=(33, 33)), (core.get_alignment(), core.get_block_size())
    try:
        for alignment, block_bytes in ((64, settings[1]), (1, 4096), settings):
            core.set_alignment(alignment), core.set_block_size(block_bytes)
            assert np.array_equal(pixels_of(manifest, image_size=(33, 33))[0], expected)
    finally:
        core.set_alignment(settings[0]), core.set_block_size(settings[1])


def test_16_bits_are_kept_or_refused():
    deep = (np.arange(64).reshape(8, 8) * 1000).astype("uint16")
    save("scans/a.png", deep), save("scans/b.tif", deep.astype(">u2"))
    found = arrays(manifest := convert("scans"), channels=1)["image"]
    assert found.dtype == np.uint16 and np.array_equal(found[..., 0], [deep, deep])
    for small in (arrays(manifest, image_size=(4, 4))["image"], arrays(convert("scans", resize=4))["image"]):
        assert small.dtype == np.uint16 and small.shape == (2, 4, 4, 3) and abs(small.mean() - deep.mean()) < 100
    save("scans/c.png", noise(8, 8))
    with pytest.raises(UsageError, match="2 images of 16 bits among"):
        npy2tfrec.batches(mixed := convert("scans"))
    assert "16 bits" in notes(mixed) and "a.png" in notes(mixed)


def test_the_public_images_are_as_pillow_reads_them(samples):
    for name, facts in json.loads((samples / "images/expected.json").read_text()).items():
        if name.endswith("basn2c16.png"):
            with pytest.raises(SourceError, match="16 bits"):
                convert(samples / "images" / name)
        elif facts["reader"] == "Pillow":
            manifest = convert(samples / "images" / name)
            [pixels], size = pixels_of(manifest), (facts["height"], facts["width"])
            assert pixels.shape == (*size[:: -1 if facts.get("exif_orientation", 1) > 4 else 1], 3)
            assert list(manifest.splits["train"].statistics["image"]["images"]["formats"]) == [facts["format"]]
            with Image.open(samples / "images" / name) as image:
                deep = facts.get("bits") == 16
                expected = (
                    np.dstack([np.asarray(image)] * 3) if deep else ImageOps.exif_transpose(image).convert("RGBA")
                )
                assert np.array_equal(pixels, np.asarray(expected)[..., :3]), name


def test_an_image_that_is_named_twice_comes_as_two_arrays():
    class_folders()
    views, _ = next(iter(npy2tfrec.batches(convert("photos"), features=["image", "image"])))
    np.testing.assert_array_equal(*views)
    assert not np.shares_memory(*views)
