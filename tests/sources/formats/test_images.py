"""Class folders, tables of paths and columns of bytes. Pillow and stock TensorFlow say what the pixels are."""

import io
import json
import os
import pickle
import struct
import zlib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from pictures import encoded, noise, save
from PIL import Image, ImageOps
from support import arrays, convert, files, folder_of, lists, notes, part_size, run, write

import npy2tfrec
from npy2tfrec import DatasetError, SourceError, UsageError


def pixels_of(manifest, split=None, name="image", **options):
    return [row[name] for row in npy2tfrec.rows(manifest, split, **options)]


def class_folders(root="photos", each=6, classes=("cat", "dog")):
    made = {f"{name}/{n}.png": noise(6, 8, seed=f"{name}{n}") for name in classes for n in range(each)}
    for path, pixels in made.items():
        save(f"{root}/{path}", pixels)
    return made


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
    assert "2 files without an image's extension" in notes(manifest) and "several frames" in notes(manifest)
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
def test_a_jpeg_is_read_or_refused_just_as_pillow_does_it():
    expected = {}
    Path("photos").mkdir()
    for number, data in enumerate(jpegs()):
        Path(f"photos/{number}.jpg").write_bytes(data)
        with suppress(OSError), Image.open(io.BytesIO(data)) as image:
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


def png(width, height, bits, colour, data=b""):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(data)) + chunk(b"IEND", b"")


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


BAD = {
    "empty": (b"", "empty"),
    "text": (b"<html>404</html>", "is none of JPEG"),
    "cut jpeg": (encoded(noise(64, 64), "JPEG")[:-300], "cut short"),
    "cut png": (encoded(noise(64, 64), "PNG")[:-300], "cut short"),
    "large": (png(9_500, 9_400, 8, 0), "89,000,000 pixels"),
    "large jpeg": (encoded(noise(9, 9), "JPEG").replace(b"\0\t\0\t", b"\x25\x1c" * 2), "89,000,000 pixels"),
    "huge": (png(60_000, 60_000, 8, 0), "89,000,000 pixels"),
    "deep colour": (png(1, 1, 16, 2, bytes(7)), "16 bits"),
    "deep ppm": (b"P6 1 1 65535\n" + bytes(6), "16 bits"),
    "float": (encoded(np.ones((2, 2), "float32"), "TIFF"), "float"),
}


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("kind", BAD)
def test_a_bad_file_is_named_or_set_aside(kind):
    made, (content, problem) = class_folders(each=5), BAD[kind]
    Path("photos/cat/2b.jpg").write_bytes(content)
    with pytest.raises(SourceError, match=rf"2b\.jpg.*{problem}.*\n.*on_error"):
        convert("photos")
    with part_size(600):
        manifest = convert("photos", on_error="skip", split={"train": 0.6, "val": 0.4}, stratify="label")
    assert manifest.splits["val"].statistics["label"]["counts"] == [["cat", 2], ["dog", 2]]
    found = {row["id"].decode(): row for row in npy2tfrec.rows(manifest, "all")}
    assert found.keys() == made.keys() and all(np.array_equal(found[key]["image"], made[key]) for key in made)
    assert json.loads((folder_of(manifest) / "rejects.jsonl").read_text())["file"].endswith("2b.jpg")


@pytest.mark.parametrize(
    ("paths", "expected"),
    [
        ("train/a/1 train/b/1 val/a/1", {"train": ["a", "b"], "val": ["a"]}),
        ("a/train/1 a/test/1 b/train/1", {"test": ["a"], "train": ["a", "b"]}),
        ("x/seg_train/seg_train/a/1 x/seg_test/seg_test/b/deep/1", {"test": ["b"], "train": ["a"]}),
        ("bus/1 test_tube/1 train/1", {"train": ["bus", "test_tube", "train"]}),
        ("train/a/1 test/1", {"test": [None], "train": ["a"]}),
        ("007/1 1/test_1", {"train": ["1", "007"]}),
    ],
)
def test_splits_and_classes_come_from_the_folders(paths, expected):
    for path in paths.split():
        save(f"photos/{path}.png", noise(2, 2))
    manifest = convert("photos")
    assert {split: lists(manifest, split)["label"] for split in manifest.splits} == expected
    assert list(convert("photos", split="train").splits) == ["train"]


@pytest.mark.parametrize("paths", ["train/a/1 test/a/1 extra/a/1", "1 2 3 thumbs/1"])
def test_an_unclear_layout_is_refused(paths):
    for path in paths.split():
        save(f"photos/{path}.png", noise(2, 2))
    with pytest.raises(UsageError, match="extra|beside those"):
        convert("photos")


def test_what_a_shell_expands_keeps_its_classes_and_order_pairs_nothing():
    made = class_folders(each=2)
    for sources in (["photos/cat", "photos/dog"], [f"photos/{path}" for path in made], "photos/*/*.png"):
        assert lists(convert(sources))["label"] == ["cat", "cat", "dog", "dog"]
    write({"y.npy": np.arange(4)})
    with pytest.raises(UsageError, match="cannot be paired"):
        convert(["photos", "y.npy"])


def test_folds_balance_like_append_and_converting_anew():
    class_folders(each=8), class_folders("new", 2, ["dog"])
    with part_size(700):
        manifest, again = (convert("photos", folds=2, stratify="label", resize=3, workers=n) for n in (1, 3))
    assert files(folder_of(manifest)) == files(folder_of(again))
    [(x, y)] = npy2tfrec.batches(manifest, "train", fold=0, balance={"cat": 3, "dog": 1}, shuffle=True, encode="labels")
    assert x.shape == (8, 3, 4, 3) and np.bincount(y).tolist() == [6, 2]
    [(x, y)] = npy2tfrec.batches(convert("new", like=manifest), encode="labels")
    assert x.shape == (2, 3, 4, 3) and y.tolist() == [1, 1]
    appended = npy2tfrec.convert("new", folder_of(manifest), append=True, split="extra")
    assert arrays(convert(appended, split="train"))["image"].shape == (18, 3, 4, 3)


def test_a_table_of_paths_stays_paired_past_empty_and_bad_rows():
    made = {name: noise(3, 3, seed=name) for name in ("007", "8", "9", "10")}
    for name, pixels in made.items():
        save(f"set/imgs/{name}.png", pixels)
    write({"set/imgs/cut.png": "", "set/names.csv": "name,breed\n007,a\n8,b\n9,c\n10,d\n"})
    rows = "imgs/007.png,1\n,\nimgs/gone.png,5\nimgs\\8.png,2\na,b,c\nimgs/cut.png,6\nimgs/9.png,3\nimgs/10.png,x\n"
    write({"set/paths.csv": "path,n\n" + rows})
    for options in ({}, {"image_dir": "set"}):
        found = arrays(convert("set/names.csv", image="name=imgs/{}.png", label="breed", **options))
        assert np.array_equal(found["name"], list(made.values())) and found["name_file"][0] == b"007"
    assert arrays(convert("set/names.csv", image="name=set/imgs/{}.png"))["name"].shape == (4, 3, 3, 3)
    manifest = convert("set/paths.csv", image="path", dtype={"n": "int8"}, on_error="skip")
    found = arrays(manifest)
    assert found["n"].tolist() == [1, 2, 3] and np.array_equal(found["path"], list(made.values())[:3])
    assert manifest.runs[0]["rejected_rows"] == 4 and manifest.ids == ("path_file",)
    with pytest.raises(SourceError, match=r"line 2: there is no file.*\n.*image_dir"):
        convert("set/names.csv", image="name")
    write({"set/plain.csv": "path,n\nimgs/8.png,1\n"})
    assert "add --image path" in notes(convert("set/plain.csv"))


@pytest.mark.parametrize("cell", ["../secret.png", "imgs/../../secret.png", "..\\secret.png", "{cwd}/secret.png"])
def test_a_path_that_leaves_the_folder_is_refused(cell):
    save("secret.png", noise(2, 2))
    write({"set/t.csv": f"path,n\n{cell.format(cwd=os.getcwd())},1\n"})
    with pytest.raises(SourceError, match="line 2.*leads out of.*\n.*image_dir"):
        convert("set/t.csv", image="path", on_error="skip")
    write({"set/t.csv": f"path,n\n{os.getcwd()}/secret.png,1\n", "set/u.csv": "path,n\nsecret,1\n"})
    assert len(pixels_of(convert("set/t.csv", image="path", image_dir="."), name="path")) == 1
    assert len(pixels_of(convert("set/u.csv", image="path=../{}.png"), name="path")) == 1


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


def test_a_stack_of_pages_is_not_cut_to_its_first():
    first, second = (Image.fromarray(noise(4, 4, seed)) for seed in range(2))
    Path("scans").mkdir()
    first.save("scans/a.tiff", save_all=True, append_images=[second])
    with pytest.raises(SourceError, match='(?s)stack of pages.*allow="first-page"'):
        convert("scans")
    assert np.array_equal(pixels_of(convert("scans", allow="first-page"))[0], noise(4, 4, 0))
    first.save("scans/a.tiff", save_all=True, append_images=[first.resize((2, 2))])
    assert np.array_equal(pixels_of(convert("scans"))[0], noise(4, 4, 0))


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


def test_bytes_are_decoded_only_on_request(tf):
    pixels = [noise(4, 4, seed=n) for n in range(3)]
    contents = [encoded(own, "PNG") for own in pixels]
    write({"t.parquet": {"png": contents, "n": [0, 1, 2]}})
    os.mkdir("old")
    with tf.io.TFRecordWriter("old/a.tfrecord") as writer:
        for content in contents:
            (example := tf.train.Example()).features.feature["png"].bytes_list.value.append(content)
            writer.write(example.SerializeToString())
    for make in (
        lambda **options: convert("t.parquet", **options),
        lambda **options: convert(({"png": content} for content in contents), **options),
        lambda **options: convert("old/*.tfrecord", **options),
        lambda **options: npy2tfrec.index("old", **options),
    ):
        assert arrays(plain := make())["png"].tolist() == contents and "--image png" in notes(plain)
        assert np.array_equal(arrays(make(image="png"))["png"], pixels)
    write({"t.parquet": {"png": [contents[0], None, b"?"]}})
    with pytest.raises(SourceError, match="row 1.*missing or empty"):
        convert("t.parquet", image="png")


def test_hugging_face_images_and_class_names():
    datasets = pytest.importorskip("datasets")
    pixels, names = [noise(4, 4, seed=n) for n in range(2)], ["zebra", "ant"]
    kinds = {"image": datasets.Image(), "label": datasets.ClassLabel(names=names)}
    kinds["tags"] = datasets.Sequence(datasets.ClassLabel(names=["O", "PER"]))
    columns = {"image": list(map(Image.fromarray, pixels)), "label": [1, 0], "tags": [[0, 1], [1]]}
    dataset = datasets.Dataset.from_dict(columns, datasets.Features(kinds))
    dataset.save_to_disk("saved"), dataset.to_parquet("t.parquet")
    for source in (dataset, dataset.to_iterable_dataset(), "saved", "t.parquet"):
        manifest = convert(source, image="image", label="label")
        assert (manifest.vocabulary("label"), manifest.vocabulary("tags")) == (names, ["O", "PER"])
        assert manifest.inputs == ("image", "tags") and np.array_equal(pixels_of(manifest), pixels)
    kinds["label"] = datasets.ClassLabel(names=names[::-1])
    datasets.Dataset.from_dict(columns, datasets.Features(kinds)).to_parquet("u.parquet")
    with pytest.raises(SourceError, match="other columns or classes"):
        convert(["t.parquet", "u.parquet"])
    with pytest.raises(SourceError, match="other classes"):
        convert("u.parquet", like=manifest)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image_size": 224}, "height, width"),
        ({"image_size": (10**5, 10**5)}, "limit"),
        ({"channels": 2}, "1, 3 or 4"),
        ({"decode": False, "image_size": (2, 2)}, "would do nothing"),
        ({"encode": True}, 'encode="labels"'),
        ({"normalize": True}, "does not scale"),
        ({"features": "id", "image_size": (2, 2)}, "none is loaded"),
    ],
)
def test_a_wrong_option_is_refused(options, message):
    class_folders(each=1)
    with pytest.raises(UsageError, match=message):
        npy2tfrec.batches(convert("photos"), **options)


def test_a_manifest_that_lies_about_its_images_is_caught():
    class_folders(each=1)
    path = Path(convert("photos").path)
    path.write_text(path.read_text().replace('"width": [8, 8]', '"width": [7, 7]'))
    with pytest.raises(DatasetError, match="not as the manifest says"):
        arrays(path)


def test_inspect_reports_and_draws_them():
    class_folders(classes=("$x^$", "dog"))
    save("photos/dog/big.jpg", noise(20, 30))
    assert "<PNG, 6 high, 8 wide>" in run("inspect", "photos").stdout
    assert 'image_size=(224, 224), encode="labels")' in run("convert", "photos", "-o", "data").stdout
    shown = run("inspect", "data", "--plot", "plot.png", env=os.environ | {"COLUMNS": "200"})
    assert "6 to 20 high, 8 to 30 wide" in shown.stdout and "PNG (12), JPEG (1)" in shown.stdout, shown.stderr
    with Image.open(io.BytesIO(Path("plot.png").read_bytes())) as plot:
        assert len(plot.getcolors(10**6)) > 300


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
