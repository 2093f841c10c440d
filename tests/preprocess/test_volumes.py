"""Volumes and their masks keep their axes, from patches in training to whole scans in production."""

import numpy as np
import pytest
from support import convert, first_batch, run, write

import npy2tfrec
from npy2tfrec import Preprocessor, UsageError
from npy2tfrec import transforms as T

PATCHES = [T.RandomCrop(8), T.RandomFlip(axis=(0, 1, 2)), T.ChannelsFirst()]
SHAPES = {
    "many slices": [(20, 20, 33)] * 3,
    "thin slabs": [(64, 64, 12)] * 3,
    "thin and ragged": [(20, 22, 12), (21, 19, 12), (24, 20, 12)],
    "ragged": [(20, 22, 12), (21, 19, 14), (24, 20, 9)],
}


def scans(shapes, mask_dtype="uint8", **options):
    """A dataset of volumes whose masks are their values modulo 3, and those volumes."""
    volumes = [np.random.default_rng(n).integers(0, 999, shape).astype("float32") for n, shape in enumerate(shapes)]
    write({f"vol/{n}.npy": volume for n, volume in enumerate(volumes)})
    write({f"seg/{n}.npy": (volume % 3).astype(mask_dtype) for n, volume in enumerate(volumes)})
    return convert({"image": "vol/{id}.npy", "mask": "seg/{id}.npy"}, label="mask", **options), volumes


@pytest.mark.parametrize("mask_dtype", ["uint8", "float32"])
@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_slices_are_not_taken_for_channels(shapes, mask_dtype):
    dataset, volumes = scans(shapes, mask_dtype)
    x, y = first_batch(dataset, transform=PATCHES)
    assert x.shape == (3, 1, 8, 8, 8)
    np.testing.assert_array_equal(x[:, 0] % 3, y)

    whole = {"pad": True, "transform": T.ChannelsFirst()}
    x, y = first_batch(dataset, batch_size=1, pad_value=255, **whole)
    np.testing.assert_array_equal(x, volumes[0][None, None])
    np.testing.assert_array_equal(y, volumes[0][None] % 3)
    np.testing.assert_array_equal(first_batch(dataset, batch_size=1, features="image", label=False, **whole), x)
    Preprocessor(dataset, **whole).save("whole.json")
    served = Preprocessor.load("whole.json")({"image": volumes[0]}, transform=T.ChannelsFirst())
    np.testing.assert_array_equal(served, x)


def test_a_label_of_few_values_is_a_mask_under_any_name():
    x = np.random.default_rng(0).random((2, 64, 64, 12), "float32")
    dataset = convert({"x": x, "y": (x * 3).astype("int16")}, label="y")
    assert first_batch(dataset, transform=T.ChannelsFirst())[0].shape == (2, 1, 64, 64, 12)
    assert Preprocessor(dataset, transform=T.ChannelsFirst())(x, transform=T.ChannelsFirst()).shape == (
        2,
        1,
        64,
        64,
        12,
    )
    denoising = convert({"x": x, "y": x}, label="y")
    assert [array.shape for array in first_batch(denoising, transform=T.ChannelsFirst())] == [(2, 12, 64, 64)] * 2


def test_a_mask_has_the_channel_axis_that_was_given_for_its_volume():
    dataset, _ = scans(SHAPES["thin slabs"], channel_axis={"image": "none"})
    x, y = first_batch(dataset, transform=PATCHES, normalize=True)
    assert (x.shape, y.shape) == ((3, 1, 8, 8, 8), (3, 8, 8, 8))


def test_a_last_axis_in_doubt_is_refused_with_options_that_settle_it():
    x = np.zeros((2, 20, 20, 33), "float32")
    with pytest.raises(UsageError, match='(?s)does not tell.*channel_axis={"x": -1}.*channel_axis={"x": "none"}'):
        first_batch(convert({"x": x}), transform=T.ChannelsFirst())
    for axis, shape in ((-1, (2, 33, 20, 20)), ("none", (2, 1, 20, 20, 33))):
        assert first_batch(convert({"x": x}, channel_axis={"x": axis}), transform=T.ChannelsFirst()).shape == shape


def test_a_mask_without_the_last_axis_shows_that_it_holds_channels():
    dataset = convert({"x": np.zeros((2, 20, 24, 33), "float32"), "y": np.zeros((2, 20, 24), "uint8")}, label="y")
    x, y = first_batch(dataset, transform=[T.RandomCrop(8), T.ChannelsFirst()])
    assert (x.shape, y.shape) == ((2, 33, 8, 8), (2, 8, 8))


def test_a_crop_of_the_last_axis_shows_that_it_holds_no_channels():
    dataset = convert({"x": np.zeros((2, 64, 64, 12), "float32")})
    x = first_batch(dataset, transform=[T.RandomCrop((8, 8, 8)), T.ChannelsFirst()])
    assert x.shape == (2, 1, 8, 8, 8)


@pytest.mark.parametrize("shapes", [SHAPES["ragged"], SHAPES["many slices"]], ids=["ragged", "fixed"])
def test_volumes_that_are_stored_with_their_channels_first(shapes):
    masks = [np.random.default_rng(n).integers(0, 3, shape).astype("uint8") for n, shape in enumerate(shapes)]
    write({f"d/images/{n}.npy": np.stack([mask, 10.0 + mask]) for n, mask in enumerate(masks)})
    write({f"d/masks/{n}.npy": mask for n, mask in enumerate(masks)})
    dataset = convert("d")
    with pytest.raises(UsageError, match="put ChannelsLast first"):
        first_batch(dataset, transform=T.RandomCrop((8, 8, 8)))
    x, y = first_batch(dataset, transform=[T.ChannelsLast(), *PATCHES])
    np.testing.assert_array_equal(x, np.stack([y, 10 + y], axis=1))
    assert y.shape == (3, 8, 8, 8)


@pytest.mark.parametrize("size", [(8, 8, 8), (20, 7, 5)])
@pytest.mark.parametrize("shapes", [SHAPES["ragged"], SHAPES["many slices"]], ids=["ragged", "fixed"])
def test_scores_of_a_mask_may_come_first_or_last(shapes, size):
    dataset, _ = scans(shapes)
    preprocessor = npy2tfrec.batches(dataset, transform=PATCHES).preprocessor
    classes = np.random.default_rng(0).integers(0, 3, (2, *size))
    scores = np.eye(3)[classes]
    np.testing.assert_array_equal(preprocessor.decode_predictions(scores), classes)
    np.testing.assert_array_equal(preprocessor.decode_predictions(np.moveaxis(scores, -1, 1)), classes)


@pytest.mark.parametrize("stats", [True, False])
@pytest.mark.parametrize(("classes", "size"), [(20, (16, 32, 32)), (4, (32, 32, 4)), (3, (8, 8, 4)), (3, (4, 8, 8))])
def test_a_side_as_long_as_the_classes_are_many_is_not_taken_for_the_scores(classes, size, stats):
    mask = np.random.default_rng(0).integers(0, classes, (2, 32, 32, 32))
    dataset = convert(
        {"x": mask / 2, "mask": mask.astype("float32" if classes == 4 else "uint8")}, label="mask", stats=stats
    )
    loader = npy2tfrec.batches(dataset, transform=[T.CenterCrop(size), T.ChannelsFirst()])
    [(_, y)] = loader
    scores = np.eye(classes)[y.astype(int)]
    np.testing.assert_array_equal(loader.preprocessor.decode_predictions(scores), y)
    np.testing.assert_array_equal(loader.preprocessor.decode_predictions(np.moveaxis(scores, -1, 1)), y)


def test_scores_on_an_axis_in_doubt_are_refused_until_it_is_named():
    mask = np.random.default_rng(0).integers(0, 8, (2, 8, 8, 8))
    preprocessor = Preprocessor(convert({"x": mask / 2, "mask": mask}, label="mask"))
    scores = np.eye(8)[mask]
    with pytest.raises(UsageError, match="(?s)which axis.*axis=1.*axis=-1"):
        preprocessor.decode_predictions(scores)
    np.testing.assert_array_equal(preprocessor.decode_predictions(scores, axis=-1), mask)
    np.testing.assert_array_equal(preprocessor.decode_predictions(np.moveaxis(scores, -1, 1), axis=1), mask)


def test_a_scaled_picture_with_its_channels_moved_is_not_unscaled_on_another_axis():
    x = np.random.default_rng(0).random((8, 16, 16, 3), "float32")
    dataset = convert({"x": x, "y": x * np.float32([1, 100, 1e4])}, label="y")
    loader = npy2tfrec.batches(dataset, transform=[T.CenterCrop(3), T.ChannelsFirst()], normalize_label=True)
    with pytest.raises(UsageError, match="do not fit the label"):
        loader.preprocessor.decode_predictions(next(iter(loader))[1])


def test_a_one_hot_mask_with_a_class_for_each_band_keeps_its_channels():
    rng = np.random.default_rng(0)
    one_hot = np.eye(8, dtype="uint8")[rng.integers(0, 8, (2, 32, 32))]
    dataset = convert({"image": rng.random(one_hot.shape), "mask": one_hot}, label="mask")
    x, y = first_batch(dataset, transform=[T.RandomCrop(16), T.ChannelsFirst()], normalize=True)
    assert x.shape == y.shape == (2, 8, 16, 16)


def test_the_suggested_padding_is_no_class_when_the_test_split_has_no_masks():
    for n, shape in enumerate(SHAPES["ragged"]):
        mask = np.random.default_rng(n).integers(0, 3, shape).astype("uint8")
        write({f"d/imagesTr/{n}.npy": mask + 0.5, f"d/labelsTr/{n}.npy": mask, f"d/imagesTs/t{n}.npy": mask + 1.5})
    assert 'pad_value={"mask": 255}' in run("convert", "d", "--format", "samples", "-o", "out").stdout
