"""The built-in transforms give what NumPy and Pillow give, with torchvision's meanings."""

import io

import numpy as np
import pytest
from pictures import encoded, noise
from PIL import Image, ImageOps
from support import convert_rows, first_batch, same_bits

import npy2tfrec
from npy2tfrec import UsageError
from npy2tfrec import transforms as T

SIZES = [(37, 52), (64, 41), (20, 20), (9, 75)]


def transformed(dataset, transform, name="x", **options):
    return [row[name] for row in npy2tfrec.rows(dataset, transform=transform, **options)]


def center_crop(array, *sizes):
    for axis, size in enumerate(sizes):
        lacking = max(size - array.shape[axis], 0)
        widths = [(0, 0)] * array.ndim
        widths[axis] = (lacking // 2, (lacking + 1) // 2)
        array = np.pad(array, widths)
        start = round((array.shape[axis] - size) / 2)
        array = array.take(range(start, start + size), axis)
    return array


def resize_image(pixels, height, width):
    return np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def resize_shorter_side(pixels, size):
    shorter = min(pixels.shape[:2])
    return resize_image(pixels, *(int(size * length / shorter) for length in pixels.shape[:2]))


def resize_array(array, *sizes):
    """Resize each axis by a matrix whose columns are what Pillow makes of single bright pixels."""
    for axis, size in enumerate(sizes):
        weights = resize_image(np.eye(array.shape[axis], dtype="float32"), size, array.shape[axis])
        array = np.moveaxis(np.tensordot(weights, array, (1, axis)), 0, axis)
    return array


#: For each case: the transforms, their model, and by how many levels a pixel of a lossless file may differ.
IMAGE_CASES = {
    "resize": (T.Resize((16, 24)), lambda image: resize_image(image, 16, 24), 1),
    "enlarge": (T.Resize((70, 90)), lambda image: resize_image(image, 70, 90), 1),
    "shorter side": (T.Resize(15), lambda image: resize_shorter_side(image, 15), 1),
    "crop": (T.CenterCrop(8), lambda image: center_crop(image, 8, 8), 0),
    "crop that pads": (T.CenterCrop((25, 48)), lambda image: center_crop(image, 25, 48), 0),
    "flip": (T.RandomFlip(1), np.fliplr, 0),
    "flip both": (T.RandomFlip(1, (0, 1)), lambda image: image[::-1, ::-1], 0),
    "no flip": (T.RandomFlip(0), lambda image: image, 0),
    "flip, crop": ([T.RandomFlip(1), T.CenterCrop((12, 45))], lambda image: center_crop(image[:, ::-1], 12, 45), 0),
    "two crops": (
        [T.CenterCrop(11), T.CenterCrop(14)],
        lambda image: center_crop(center_crop(image, 11, 11), 14, 14),
        0,
    ),
    "resize, crop": (
        [T.Resize(18), T.CenterCrop((21, 16))],
        lambda image: center_crop(resize_shorter_side(image, 18), 21, 16),
        1,
    ),
    "crop, resize, flip": (
        [T.CenterCrop(30), T.Resize(19), T.RandomFlip(1)],
        lambda image: resize_image(center_crop(image, 30, 30), 19, 19)[:, ::-1],
        1,
    ),
    "two resizes": (
        [T.Resize((12, 12)), T.Resize((30, 20))],
        lambda image: resize_image(resize_image(image, 12, 12), 30, 20),
        2,
    ),
    "channels first": (T.ChannelsFirst(), lambda image: image.transpose(2, 0, 1), 0),
}


def photo(height, width, seed):
    """Return a smooth picture, which JPEG keeps well."""
    return np.asarray(Image.fromarray(noise(3, 3, seed)).resize((width, height), Image.Resampling.BICUBIC))


def upright(file):
    return np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


def image_files(format, make_pixels):
    """Return files of several sizes, in each of the eight orientations of EXIF."""
    files = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[274] = orientation
        pixels = make_pixels(*SIZES[orientation % len(SIZES)], orientation)
        files.append(encoded(pixels, format, exif=exif, quality=95, subsampling=0))
    return files


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_images_are_as_pillow_makes_them(format):
    files = image_files(format, noise if format == "PNG" else photo)
    dataset = convert_rows({"x": files}, image="x")
    for case, (transform, model, levels) in IMAGE_CASES.items():
        if levels and format == "JPEG":  # It may be decoded at a smaller size.
            levels = 8
        for result, file in zip(transformed(dataset, transform), files, strict=True):
            expected = model(upright(file))
            assert (result.dtype, result.shape) == (np.uint8, expected.shape), case
            assert np.abs(result.astype(int) - expected).max() <= levels, case


@pytest.mark.parametrize("channels_first", ["before", "after", None])
@pytest.mark.parametrize("sizes", [SIZES, SIZES[:1] * 2])
def test_normalize_scales_each_channel(sizes, channels_first):
    images = [noise(*size, seed) for seed, size in enumerate(sizes)]
    mean = np.array([0.485, 0.456, 0.406])
    std = np.array([0.229, 0.224, 0.225])
    normalize = T.Normalize(mean, std)
    chains = {"before": [T.ChannelsFirst(), normalize], "after": [normalize, T.ChannelsFirst()], None: normalize}
    for dataset in (
        convert_rows({"x": [encoded(image, "PNG") for image in images]}, image="x"),
        convert_rows({"x": images}),
    ):
        for result, image in zip(transformed(dataset, chains[channels_first]), images, strict=True):
            expected = (image / 255 - mean) / std
            assert result.dtype == np.float32
            np.testing.assert_allclose(result, expected.transpose(2, 0, 1) if channels_first else expected, atol=1e-5)


@pytest.mark.parametrize(("dtype", "white"), [("uint16", 65535), ("bool", 1), ("float16", 1), ("float64", 1)])
def test_normalize_scales_only_integers_to_one(dtype, white):
    x = np.arange(40).reshape(2, 4, 5).astype(dtype)
    np.testing.assert_allclose(first_batch_of(x, T.Normalize(0.5, 2)), (x / white - 0.5) / 2, atol=1e-6)


def first_batch_of(data, transform, **options):
    return next(iter(npy2tfrec.batches(data, transform=transform, **options)))


@pytest.mark.parametrize("storage", ["memory", "records", "ragged"])
@pytest.mark.parametrize(
    ("shape", "axes"), [((31,), 1), ((31, 2), 1), ((14, 14), 2), ((14, 17, 3), 2), ((10, 10, 10), 3)]
)
def test_arrays_are_as_numpy_makes_them(shape, axes, storage):
    x = np.random.default_rng(0).normal(size=(4, *shape)).astype("float32")
    rows = list(x)
    if storage == "ragged":
        rows = [row[number:] for number, row in enumerate(x)]
    data = npy2tfrec.from_arrays({"x": x}) if storage == "memory" else convert_rows({"x": rows})
    sizes = (6, 20, 5)[:axes]
    exact = [
        (T.CenterCrop(7), lambda row: center_crop(row, *[7] * axes)),
        (T.CenterCrop(sizes), lambda row: center_crop(row, *sizes)),
        (T.CenterCrop((40,)), lambda row: center_crop(row, 40)),
        (T.RandomFlip(1, axis=0), lambda row: row[::-1]),
        (T.RandomFlip(1, axis=axes - 1), lambda row: np.flip(row, axes - 1)),
    ]
    if storage == "ragged" and shape == (14, 14):  # These rows may as well be signals that have 14 channels.
        exact = exact[1:-1]
    for transform, model in exact:
        assert all(map(same_bits, transformed(data, transform), map(model, rows))), transform
    for result, row in zip(transformed(data, T.Resize(sizes)), rows, strict=True):
        assert result.dtype == np.float32
        np.testing.assert_allclose(result, resize_array(row, *sizes), atol=1e-5)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64", "float16", "float64", "complex64"])
def test_resizing_keeps_the_dtype(dtype):
    x = noise(18, 12).transpose(2, 0, 1)[..., None].astype(dtype)
    result = first_batch_of(x, T.Resize((7, 20)))
    assert result.dtype == dtype
    np.testing.assert_allclose(result, [resize_array(row, 7, 20) for row in x], atol=0.501)


def test_a_random_crop_takes_every_place_about_as_often():
    x = np.arange(1, 21).reshape(4, 5, 1)
    padded = np.pad(x, [(1, 1), (1, 1), (0, 0)])
    crops = first_batch_of(np.tile(x, (2000, 1, 1, 1)), T.RandomCrop((3, 4), padding=1), batch_size=2000)
    counts = [(crops == padded[top:, left:][:3, :4]).all(axis=(1, 2, 3)).sum() for top, left in np.ndindex(4, 4)]
    assert sum(counts) == 2000
    assert 90 < min(counts) <= max(counts) < 160


def test_a_random_crop_pads_a_short_row_at_its_end():
    dataset = convert_rows({"x": [[1, 2], [], [3, 4, 5]]})
    assert first_batch(dataset, transform=T.RandomCrop(3)).tolist() == [[1, 2, 0], [0, 0, 0], [3, 4, 5]]


def test_each_flip_is_drawn_by_itself():
    x = np.tile(np.arange(4).reshape(2, 2, 1), (4000, 1, 1, 1))
    for transform in T.RandomFlip(0.25, (0, 1)), [T.RandomFlip(0.25, 0), T.RandomFlip(0.25)]:
        corners = first_batch_of(x, transform, batch_size=4000)[:, 0, 0, 0]
        np.testing.assert_allclose(np.bincount(corners) / 4000, np.array([9, 3, 3, 1]) / 16, atol=0.03)


def test_a_random_resized_crop_is_a_resized_part_of_the_asked_area_and_ratio():
    pixels = noise(60, 80)
    rows, columns = np.indices((60, 80), "float32")
    # Enlarging keeps the values in the corners, so those of this array tell which part was taken.
    places = np.stack([rows, columns], axis=-1)
    dataset = convert_rows({"x": [encoded(pixels, "PNG")] * 200, "places": [places] * 200}, image="x")
    shares = []
    for row in npy2tfrec.rows(dataset, transform=T.RandomResizedCrop(90, scale=(0.2, 0.6), ratio=(1, 2))):
        top, left = row["places"][0, 0].round().astype(int)
        bottom, right = row["places"][-1, -1].round().astype(int) + 1
        expected = resize_image(pixels[top:bottom, left:right], 90, 90)
        assert np.abs(row["x"].astype(int) - expected).max() <= 1
        assert 0.95 < (right - left) / (bottom - top) < 2.1
        shares.append((right - left) * (bottom - top) / (60 * 80))
    np.testing.assert_allclose(np.quantile(shares, [0, 0.5, 1]), [0.2, 0.4, 0.6], atol=0.04)


def test_a_random_resized_crop_that_cannot_fit_takes_the_middle():
    pixels = noise(9, 200)
    [result] = first_batch_of(pixels[None], T.RandomResizedCrop((9, 12), scale=(0.9, 1)))
    assert same_bits(result, pixels[:, 94:106])


@pytest.mark.parametrize(
    ("shape", "crop", "expected"),
    [((28, 28), (24, 20), (1, 24, 20)), ((28, 28), (4, 4), (1, 4, 4)), ((40, 40, 8), (8, 8), (8, 8, 8))],
)
def test_a_crop_does_not_change_which_axis_holds_the_channels(shape, crop, expected):
    x = np.arange(np.prod(shape)).reshape(1, *shape)
    [result] = first_batch_of(x, [T.CenterCrop(crop), T.ChannelsFirst()])
    cropped = center_crop(x[0], *crop)
    assert result.shape == expected
    assert same_bits(result, np.atleast_3d(cropped).transpose(2, 0, 1))


def test_scaling_follows_the_channels():
    x = (np.random.default_rng(0).normal(size=(6, 9, 10, 3)) * [1, 10, 100] + [5, 0, -50]).astype("float32")
    dataset = convert_rows({"x": x})
    scaled = first_batch(dataset, normalize=True)
    result = first_batch(dataset, normalize=True, transform=[T.CenterCrop((3, 4)), T.ChannelsFirst()])
    assert same_bits(result, scaled[:, 3:6, 3:7].transpose(0, 3, 1, 2))


def test_a_cropped_vector_is_not_filled_with_the_means_of_other_positions():
    dataset = convert_rows({"x": [[1.0, 2, np.nan, 4], [5.0, 6, 7, 8]]})
    with pytest.raises(UsageError, match="a mean for each of its 4 channels"):
        npy2tfrec.batches(dataset, transform=T.RandomCrop(2), missing="mean")


def test_a_missing_array_stays_missing():
    dataset = convert_rows({"x": [np.ones((6, 6, 1), "float32"), None], "y": [0, 1]}, label="y")
    x, _ = first_batch(dataset, missing="nan", transform=[T.Resize(3), T.Normalize(0.5, 0.5), T.ChannelsFirst()])
    np.testing.assert_allclose(x, np.stack([np.ones((1, 3, 3)), np.full((1, 3, 3), np.nan)]), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "transform", "options", "message"),
    [
        ((20, 30), T.CenterCrop(8), {}, r"\(8,\) or \(8, 8\)"),
        ((3, 30, 30), T.CenterCrop((8, 8)), {}, "has its channels first"),
        ((100, 3), T.RandomFlip(), {}, "would reverse the channels"),
        ((30,), T.CenterCrop((8, 8)), {}, "would do nothing"),
        ((30,), T.CenterCrop(8), {"normalize": True}, "a mean for each of its 30 channels"),
        ((9, 8, 3), T.Normalize(0, 2), {"normalize": True}, "would be scaled by Normalize"),
        ((9, 8, 3), T.Normalize([0, 0], 1), {}, "numbers for 2 channels"),
        ((9, 8, 3), T.CenterCrop(4, features="z"), {}, '"z"'),
        ((9, 8, 3), T.RandomFlip, {}, "is a class"),
        ((9, 8, 3), T.Resize(100_000), {}, "over 2 GiB"),
    ],
)
def test_a_transform_that_does_not_suit_is_refused(shape, transform, options, message):
    with pytest.raises(UsageError, match=message):
        npy2tfrec.batches(np.zeros((2, *shape), "float32"), transform=transform, shuffle=True, **options)


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        (T.Resize, [0]),
        (T.CenterCrop, [()]),
        (T.CenterCrop, [2.5]),
        (T.RandomCrop, [4, -1]),
        (T.RandomResizedCrop, [(4, 4, 4)]),
        (T.RandomResizedCrop, [4, (1, 0.5)]),
        (T.RandomFlip, [2]),
        (T.Normalize, [0, 0]),
        (T.Normalize, [[0, 0], [1, 1, 1]]),
    ],
)
def test_a_bad_argument_is_refused_at_once(kind, arguments):
    with pytest.raises(UsageError):
        kind(*arguments)
