"""One class of a mask has one number, however its files draw it, and a photo that is a label is no mask."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from pictures import noise, pixels_of, save
from PIL import Image
from support import convert, folder_of, notes, part_size, run

import npy2tfrec
from npy2tfrec import SourceError, UsageError

#: The true class of each pixel.
SHAPE = np.zeros((32, 48), "uint8")
SHAPE[5:27, 11:37] = 1
BLACK = (0, 0, 0)
RED = (255, 0, 0)


def with_palette(indices, *colours):
    image = Image.fromarray(indices)
    image.putpalette(np.uint8(colours).tobytes())
    return image


def painted(*colours):
    return np.uint8(colours)[SHAPE]


def pairs(masks, folder="a", extension="png"):
    """Save masks, each with an image, and return the patterns that name them."""
    for number, mask in enumerate(masks):
        save(f"{folder}/images/{folder}{number:02}.png", noise(32, 48, (folder, number)))
        save(f"{folder}/masks/{folder}{number:02}.{extension}", mask)
    return {"image": f"{folder}/images/{{id}}.png", "mask": f"{folder}/masks/{{id}}.{extension}"}


def labels_of(dataset, split=None, **options):
    return np.concatenate([y for _, y in npy2tfrec.batches(dataset, split, **options)])


def assert_all_are_the_shape(labels, count):
    np.testing.assert_array_equal(labels, [SHAPE[..., None]] * count)


def advised_values(sources, output, **options):
    """Return the mask_values= that the error of a conversion advises."""
    with pytest.raises(SourceError) as caught:
        npy2tfrec.convert(sources, output, **options)
    return re.search(r'mask_values="(.*?)"', str(caught.value))[1]


UNLIKE = {
    "palettes": (with_palette(SHAPE, BLACK, RED), with_palette(1 - SHAPE, RED, BLACK)),
    "1 bit": (SHAPE * 255, SHAPE.astype(bool)),
    "16 bits": (SHAPE * 255, SHAPE.astype("uint16") * 65535),
    "grey and palette": (SHAPE * 255, with_palette(SHAPE, BLACK, (255, 255, 255))),
    "grey and RGB": (SHAPE * 255, painted(BLACK, (255, 255, 255))),
    "palette and RGB": (with_palette(SHAPE, BLACK, RED), painted(BLACK, RED)),
}


@pytest.mark.parametrize("options", [{}, {"split": {"train": 0.5, "val": 0.5}}, {"stats": False}], ids=str)
@pytest.mark.parametrize("kind", UNLIKE)
def test_one_late_mask_that_is_unlike_the_others_is_refused_with_advice_that_works(kind, options):
    usual, odd = UNLIKE[kind]
    sources = pairs([usual] * 5 + [odd])
    with part_size(6000):
        values = advised_values(sources, "data", label="mask", **options)
        manifest = convert(sources, label="mask", mask_values=values, **options)
    assert_all_are_the_shape(labels_of(manifest, "all"), 6)


@pytest.mark.parametrize("kind", UNLIKE)
def test_unlike_masks_are_refused_in_an_append_and_with_like(kind):
    usual, odd = UNLIKE[kind]
    first = pairs([usual] * 2)
    later = pairs([odd], "b")
    npy2tfrec.convert(first, "data", label="mask")
    values = advised_values(later, "data", append=True)
    assert advised_values(later, "other", like="data") == values
    assert len(npy2tfrec.rows("data")) == 2
    if isinstance(usual, Image.Image):  # Its indices are the classes already.
        npy2tfrec.convert(later, "data", append=True, mask_values=values)
        assert_all_are_the_shape(labels_of("data"), 3)
        values_that_disagree = values.split(",")[::-1]
    else:
        values_that_disagree = values
    with pytest.raises(UsageError, match="mask_values.*unlike the dataset's"):
        npy2tfrec.convert(pairs([odd], "c"), "data", append=True, mask_values=values_that_disagree)

    npy2tfrec.convert(first, "again", label="mask", mask_values=values)
    npy2tfrec.convert(later, "again", append=True)
    assert_all_are_the_shape(labels_of("again"), 3)
    assert_all_are_the_shape(labels_of(convert(later, like="again")), 1)


def test_values_are_applied_once_when_a_dataset_is_converted_again():
    sources = pairs([255 - SHAPE * 255])
    copy = convert(convert(sources, label="mask", mask_values="255,0").path)
    assert_all_are_the_shape(labels_of(copy), 1)
    npy2tfrec.convert(pairs([255 - SHAPE * 255], "b"), folder_of(copy), append=True)
    assert_all_are_the_shape(labels_of(copy.path), 2)


def test_listed_numbers_win_over_the_palettes():
    masks = [with_palette(SHAPE, BLACK, RED), with_palette(np.ones_like(SHAPE), RED, BLACK)]
    labels = labels_of(convert(pairs(masks), label="mask", mask_values=[0, 1, 2]))
    np.testing.assert_array_equal(labels[..., 0], [SHAPE, np.ones_like(SHAPE)])


SHOWN = {
    "0 and 255": SHAPE * 255,
    "16 bits": SHAPE.astype("uint16") * 65535,
    "colours": painted(BLACK, RED),
    "alpha": painted((0, 0, 0, 0), (0, 0, 0, 255)),
    "half alpha": painted((9, 9, 9, 128), (9, 9, 9, 255)),
    "grey and alpha": painted((255, 0), (255, 255)),
    "colour on nothing": painted((0, 0, 0, 0), (0, 255, 0, 255)),
}


@pytest.mark.parametrize("kind", SHOWN)
def test_the_printed_line_gives_class_ids(kind):
    sources = pairs([SHOWN[kind]] * 2)
    result = run("convert", *(f"{name}={path}" for name, path in sources.items()), "--label", "mask", "-o", "data")
    line = re.search(r"npy2tfrec\.load\(.*\)", result.stdout)[0]
    [(_, labels)] = eval(line.replace(".load(", ".batches("))
    assert_all_are_the_shape(labels, 2)
    assert "(62.8%)" in run("inspect", "data").stdout
    shrunk = labels_of(convert(sources, label="mask", resize=16), encode="labels")
    np.testing.assert_array_equal(shrunk[0, ..., 0], SHAPE[1::2, 1::2])


def test_masks_keep_their_values_unless_they_are_encoded():
    manifest = convert(pairs([SHAPE * 255]), label="mask")
    np.testing.assert_array_equal(labels_of(manifest)[0, ..., 0], SHAPE * 255)
    with_ignored = convert(pairs([np.uint8([3, 255])[SHAPE]]), label="mask")
    assert np.unique(labels_of(with_ignored, encode="labels")).tolist() == [3, 255]


def test_a_class_id_is_the_same_in_a_split_that_lacks_a_class():
    npy2tfrec.convert(pairs([SHAPE * 128, SHAPE * 255]), "data", label="mask")
    npy2tfrec.convert(pairs([SHAPE * 255], "b"), "data", append=True, split="val")
    np.testing.assert_array_equal(labels_of("data", "val", encode="labels")[0, ..., 0], SHAPE * 2)
    npy2tfrec.convert(pairs([SHAPE * 64], "c"), "data", append=True, split="test")
    with pytest.raises(UsageError, match="(?s)64.*mask_values"):
        labels_of("data", "test", encode="labels")


def test_a_late_mask_in_the_alpha_channel_is_refused_with_advice_that_works():
    blank = painted((0, 0, 0, 0), (0, 0, 0, 0))
    assert "alpha channel" in notes(convert(pairs([blank, SHOWN["alpha"]]), label="mask"))
    sources = pairs([blank] * 5 + [SHOWN["alpha"]])
    with part_size(300):
        values = advised_values(sources, "data", label="mask")
        labels = labels_of(convert(sources, label="mask", mask_values=values))
    np.testing.assert_array_equal(labels[..., 0], [0 * SHAPE] * 5 + [SHAPE])


@pytest.mark.parametrize(
    ("mask", "values"),
    [
        (SHAPE * 255, "0,255"),
        (SHAPE * 255, "#000000,#FFFFFF"),
        (np.uint8([26, 7])[SHAPE], [26, 7]),
        (painted((9, 9, 9), BLACK), "9,0"),
        (painted(RED, (0, 0, 255)), ["#ff0000", "#0000ff"]),
        (Image.fromarray(painted(BLACK, (255, 255, 255))).convert("P"), "0,255"),
    ],
)
def test_mask_values_are_the_classes_in_their_order(mask, values):
    manifest = convert(pairs([mask]), label="mask", mask_values=values)
    for encode in (False, "labels"):
        assert_all_are_the_shape(labels_of(manifest, encode=encode), 1)


@pytest.mark.parametrize(
    ("masks", "values", "extension", "unknown"),
    [
        ([SHAPE * 255, SHAPE * 254], "0,255", "png", "254"),
        ([painted(BLACK, RED), painted(BLACK, (0, 9, 0))], "#000000,#ff0000", "png", "#000900"),
        ([SHAPE * 255, SHAPE * 128], "0,255", "jpg", "128"),
    ],
)
def test_an_unknown_value_names_its_file(masks, values, extension, unknown):
    with pytest.raises(SourceError, match=f"(?s)a01.{extension}.*value {unknown}.*mask_values"):
        convert(pairs(masks, extension=extension), label="mask", mask_values=values)


def test_jpeg_masks_are_refused_with_advice_that_works():
    sources = pairs([SHAPE * 255] * 2, extension="jpg")
    arguments = ["convert", *(f"{name}={path}" for name, path in sources.items()), "--label", "mask", "-o", "data"]
    advice = re.search(r"--mask-values [\d,]*\d", run(*arguments).stderr)[0]
    assert run(*arguments, *shlex.split(advice)).returncode == 0
    assert_all_are_the_shape(labels_of("data"), 2)
    coloured = pairs([painted(BLACK, RED)], "b", "jpg")
    labels = labels_of(convert(coloured, label="mask", mask_values="#000000,#ff0000"))
    assert (labels[0, ..., 0] == SHAPE).mean() > 0.97


@pytest.mark.parametrize("colours", [(0, 128), (BLACK, (128, 0, 0)), ((68, 1, 84), (253, 231, 37))], ids=str)
def test_a_jpeg_mask_of_any_colours_is_not_taken_for_a_photo(colours):
    mask = painted(*colours).repeat(9, axis=0).repeat(9, axis=1)
    with pytest.raises(SourceError, match="(?s)are JPEG files.*mask_values"):
        convert(pairs([mask], extension="jpg"), label="mask")


def photo(height=32, width=48):
    return np.asarray(Image.fromarray(noise(height // 4, width // 4)).resize((width, height), Image.BICUBIC))


PHOTOS = {
    "colour.jpg": photo(),
    "colour.png": photo(),
    "grey.jpg": photo()[..., 0],
    "grey.png": photo()[..., 0],
    "on black.png": np.pad(photo(12, 16)[..., 0], ((10, 10), (16, 16))),
}


@pytest.mark.parametrize("name", PHOTOS)
def test_a_photo_that_is_a_label_is_resized_as_its_input_is(name):
    save(f"x/{name}", PHOTOS[name])
    save(f"y/{name}", PHOTOS[name])
    sources = {"x": "x/{id}" + Path(name).suffix, "y": "y/{id}" + Path(name).suffix}
    [(x, y)] = npy2tfrec.batches(convert(sources, label="y"), image_size=(13, 20))
    np.testing.assert_array_equal(x, y)
    [(x, y)] = npy2tfrec.batches(convert(sources, label="y", resize=12))
    np.testing.assert_array_equal(x, y)


def test_a_mask_that_looks_like_a_photo_is_named():
    classes = noise(32, 48)[..., 0]
    manifest = convert(pairs([classes]), label="mask", mask="mask")
    np.testing.assert_array_equal(labels_of(manifest, image_size=(16, 24))[0, ..., 0], classes[1::2, 1::2])


def test_many_small_objects_are_a_mask():
    objects = np.kron(np.arange(1, 97, dtype="uint8").reshape(8, 12), np.ones((4, 4), "uint8"))
    labels = labels_of(convert(pairs([objects]), label="mask"), image_size=(16, 24))
    np.testing.assert_array_equal(labels[0, ..., 0], objects[1::2, 1::2])


def test_mask_values_leave_a_photo_beside_the_named_mask_alone():
    sources = pairs([SHAPE * 255])
    save("clean/a00.png", photo())
    sources["clean"] = "clean/{id}.png"
    manifest = convert(sources, label=["mask", "clean"], mask="mask", mask_values="0,255")
    np.testing.assert_array_equal(pixels_of(manifest, name="clean")[0], photo())
    assert_all_are_the_shape(pixels_of(manifest, name="mask"), 1)


def test_a_super_resolution_pair_keeps_its_scale():
    for name, width in (("a", 48), ("b", 64)):
        save(f"low/{name}.png", photo(32, width))
        save(f"high/{name}.png", photo(128, 4 * width))
    arguments = ["convert", "low=low/{id}.png", "high=high/{id}.png", "--label", "high", "--resize", 16, "-o", "data"]
    line = re.search(r"npy2tfrec\.load\(.*\)", run(*arguments).stdout)[0]
    shapes = [(row["low"].shape, row["high"].shape) for row in npy2tfrec.rows("data")]
    assert shapes == [((16, 24, 3), (64, 96, 3)), ((16, 32, 3), (64, 128, 3))]
    [(low, high)] = eval(line.replace(".load(", ".batches("))
    assert high.shape[1:3] == (4 * low.shape[1], 4 * low.shape[2])


def test_a_scanned_page_as_a_label_is_a_photo_on_request():
    page = np.full((64, 64), 255, "uint8")
    page[10:50:8, 5:60] = 0
    save("noisy/a.jpg", noise(64, 64)), save("clean/a.jpg", page)
    pages = {"noisy": "noisy/{id}.jpg", "clean": "clean/{id}.jpg"}
    with pytest.raises(SourceError, match='(?s)blurred.*allow="photo-label"'):
        convert(pages, label="clean")
    assert convert(pages, label="clean", allow="photo-label").feature("clean").mask is False
