"""Masks, boxes and other labels that lie on an image move with it, and the rest stay."""

import numpy as np
import pytest
from pictures import encoded, noise
from PIL import Image
from support import convert_rows, first_batch, same_bits

import npy2tfrec
from npy2tfrec import UsageError
from npy2tfrec import transforms as T

SHADE = 60


def as_files(pictures):
    return [encoded(picture, "PNG") for picture in pictures]


def scene(rng, height, width):
    """Return a mask that has a rectangle of its own class in some of its quarters, with their boxes and classes."""
    mask = np.zeros((height, width), "uint8")
    boxes = []
    classes = rng.permutation(4)[: rng.integers(5)] + 1
    for quarter in classes:
        left = (quarter % 2) * width // 2 + rng.integers(5)
        top = (quarter > 2) * height // 2 + rng.integers(5)
        right, bottom = np.array([left, top]) + rng.integers(8, 14, 2)
        mask[top:bottom, left:right] = quarter
        boxes.append([left, top, right, bottom])
    return mask, np.array(boxes, "float32").reshape(-1, 4), classes


def scenes(*, images_are_files, masks_are_files, rows=8):
    rng = np.random.default_rng(0)
    masks, boxes, classes = zip(*(scene(rng, *rng.integers(40, 60, 2)) for _ in range(rows)), strict=True)
    images = [np.dstack([mask * SHADE] * 3) for mask in masks]
    columns = {
        "image": as_files(images) if images_are_files else images,
        "mask": as_files(masks) if masks_are_files else list(masks),
        "boxes": list(boxes),
        "classes": list(classes),
    }
    files = [name for name, column in columns.items() if isinstance(column[0], bytes)]
    return convert_rows(columns, image=files or None, mask="mask", boxes="boxes", label=["mask", "boxes", "classes"])


def random_chain(rng):
    size = tuple(rng.integers(30, 64, 2).tolist())
    choices = [
        T.Resize(size),
        T.Resize(size[0]),
        T.CenterCrop(size[::-1]),
        T.RandomCrop(size[1] - 8, padding=3),
        T.RandomCrop(size),
        T.RandomResizedCrop(size, scale=(0.4, 1)),
        T.RandomFlip(),
        T.RandomFlip(axis=(0, 1)),
    ]
    return [choices[number] for number in rng.integers(len(choices), size=rng.integers(1, 5))]


def check_aligned(row, slack):
    """Check that each box holds its class in the mask and its shade in the image, to within `slack` pixels."""
    mask = np.atleast_3d(row["mask"])[..., 0]
    height, width = mask.shape
    assert row["image"].shape == (height, width, 3)
    assert set(np.unique(mask)) <= {0, 1, 2, 3, 4}
    y, x = np.indices(mask.shape) + 0.5
    near_a_box = np.zeros(mask.shape, bool)
    for (left, top, right, bottom), number in zip(row["boxes"], row["classes"], strict=True):
        assert 0 <= left < right <= width and 0 <= top < bottom <= height
        depth = np.minimum.reduce([x - left, right - x, y - top, bottom - y])
        assert (mask[depth > slack] == number).all()
        assert (np.abs(row["image"][depth > 2 * slack].astype(int) - int(number) * SHADE) <= 6).all()
        near_a_box |= depth > -slack
    # A box that lies just outside a crop is dropped, and the edge of its blur may still be seen.
    is_inner = np.minimum.reduce([x, width - x, y, height - y]) > slack
    return (mask[is_inner & ~near_a_box] != 0).mean()


@pytest.mark.parametrize(("images_are_files", "masks_are_files"), [(True, True), (True, False), (False, False)])
def test_image_mask_and_boxes_stay_aligned(images_are_files, masks_are_files):
    dataset = scenes(images_are_files=images_are_files, masks_are_files=masks_are_files)
    rng = np.random.default_rng(1)
    for seed in range(60):
        chain = random_chain(rng)
        resizes = sum(isinstance(transform, T.Resize | T.RandomResizedCrop) for transform in chain)
        for row in npy2tfrec.rows(dataset, transform=chain, seed=seed):
            assert check_aligned(row, slack=1.25 * resizes) == 0, chain


@pytest.mark.parametrize("name", ["image", "mask", "boxes", "classes"])
def test_a_feature_moves_alike_when_it_is_loaded_alone(name):
    dataset = scenes(images_are_files=True, masks_are_files=True)
    chain = [T.RandomResizedCrop(20), T.RandomFlip()]
    together = npy2tfrec.rows(dataset, transform=chain)
    alone = npy2tfrec.rows(dataset, features=name, transform=chain)
    assert all(same_bits(row[name], whole[name]) for row, whole in zip(alone, together, strict=True))


def test_a_box_is_clipped_or_dropped_with_what_belongs_to_it():
    columns = {
        "image": as_files([noise(20, 20)]),
        "boxes": [[[0.0, 0, 5, 5], [3, 7, 9, 18], [15, 6, 20, 9]]],
        "classes": [["gone", "kept", "beside"]],
        "crowded": [[0, 1, 0]],
        "caption": [[7, 8]],
    }
    dataset = convert_rows(columns, image="image", boxes="boxes", label=["boxes", "classes"])
    [row] = npy2tfrec.rows(dataset, transform=[T.CenterCrop(10), T.RandomFlip(1)])
    assert row["boxes"].tolist() == [[6, 2, 10, 10]]
    assert [row[name].tolist() for name in ("classes", "crowded", "caption")] == [[b"kept"], [1], [7, 8]]


def test_a_mask_is_resized_as_pillow_picks_the_nearest():
    mask = noise(23, 31)[..., 0] % 5
    expected = np.asarray(Image.fromarray(mask).resize((40, 9), Image.Resampling.NEAREST))
    image = as_files([noise(23, 31)])
    for dataset in (
        convert_rows({"image": image, "y": as_files([mask])}, image=["image", "y"], label="y"),
        convert_rows({"image": image, "y": mask[None]}, image="image", label="y"),
        convert_rows({"image": noise(23, 31)[None], "y": mask[None]}, label="y"),
    ):
        _, y = first_batch(dataset, transform=T.Resize((9, 40)))
        assert same_bits(y.squeeze(), expected)


def test_a_volume_and_its_mask_give_the_same_patch():
    volumes = np.arange(5 * 12**3).reshape(5, 12, 12, 12)
    data = (volumes[..., None].astype("float32"), (volumes % 7).astype("uint8"))
    [(x, y)] = npy2tfrec.batches(data, transform=[T.RandomCrop((4, 5, 6)), T.RandomFlip(axis=(0, 1, 2))])
    assert x.shape == (5, 4, 5, 6, 1)
    assert (x[..., 0] % 7 == y).all()


def test_tags_follow_their_ragged_sequence():
    tokens = [np.arange(length) + 1 for length in (9, 30, 3, 17)]
    dataset = convert_rows({"tokens": tokens, "tags": [2 * row for row in tokens]}, label="tags")
    x, y = first_batch(dataset, transform=T.RandomCrop(5))
    assert x.shape == (4, 5)
    assert (y == 2 * x).all()


@pytest.mark.parametrize("images_are_files", [True, False])
@pytest.mark.parametrize("transform", [T.Resize((8, 8)), T.CenterCrop(8), T.RandomFlip(), T.RandomFlip(axis=0)])
@pytest.mark.parametrize("label", [[[2.0, 3, 9, 12]] * 2, [[[2.0, 3, 9, 12]], [[1.0, 1, 5, 5]] * 2]])
def test_a_label_that_looks_like_boxes_is_refused_until_it_is_declared(label, transform, images_are_files):
    images = [noise(16, 16), noise(16, 16, 1)]
    columns = {"x": as_files(images) if images_are_files else images, "y": label}
    options = {"label": "y", "image": "x" if images_are_files else None}
    dataset = convert_rows(columns, **options)
    with pytest.raises(UsageError, match="(?s)looks like boxes.*boxes="):
        npy2tfrec.batches(dataset, transform=transform)
    _, unmoved = first_batch(dataset, transform=transform, allow="unmoved-label")
    assert [row.tolist() for row in unmoved] == label
    _, flipped = first_batch(convert_rows(columns, boxes="y", **options), transform=T.RandomFlip(1, axis=0))
    assert flipped[0].ravel().tolist() == [2, 4, 9, 13]


def test_a_label_that_looks_like_a_mask_of_another_size_is_refused_until_it_is_declared():
    masks = noise(10, 12).transpose(2, 0, 1) % 3
    columns = {"x": as_files([noise(20, 24)] * 3), "y": masks}
    dataset = convert_rows(columns, image="x", label="y")
    with pytest.raises(UsageError, match="(?s)looks like a mask.*mask="):
        npy2tfrec.batches(dataset, image_size=(8, 8))
    assert same_bits(first_batch(dataset, image_size=(8, 8), allow="unmoved-label")[1], masks)


@pytest.mark.parametrize(
    ("images_are_files", "options"),
    [
        (True, {"image_size": (6, 8)}),
        (True, {"transform": [T.RandomCrop((6, 8)), T.RandomFlip()]}),
        (False, {"transform": [T.RandomCrop((6, 8)), T.RandomFlip()]}),
    ],
)
def test_a_pair_for_super_resolution_keeps_its_ratio(images_are_files, options):
    small = [noise(12 + images_are_files * number, 16, number) for number in range(4)]
    large = [pixels.repeat(3, axis=0).repeat(3, axis=1) for pixels in small]
    if images_are_files:
        dataset = convert_rows({"x": as_files(small), "y": as_files(large)}, image=["x", "y"], label="y")
    else:
        dataset = convert_rows({"x": small, "y": large}, label="y")
    x, y = first_batch(dataset, **options)
    assert (x.shape, y.shape) == ((4, 6, 8, 3), (4, 18, 24, 3))
    if "transform" in options:
        assert same_bits(y, x.repeat(3, axis=1).repeat(3, axis=2))


def test_a_photo_as_a_label_is_treated_as_its_input_is():
    photos = [noise(30, 40, number) for number in range(3)]
    chain = [T.RandomResizedCrop(16), T.RandomFlip(), T.ChannelsFirst()]
    for dataset in (
        convert_rows({"x": as_files(photos), "y": as_files(photos)}, image=["x", "y"], label="y"),
        convert_rows({"x": photos, "y": photos}, label="y"),
    ):
        assert same_bits(*first_batch(dataset, transform=chain))
        assert same_bits(*first_batch(dataset, transform=T.Resize(7)))


@pytest.mark.parametrize("shape", [(100,), (100, 2), (10, 10), (10, 10, 3), "files"])
@pytest.mark.parametrize("one_hot", [None, "y"])
def test_class_scores_and_one_hot_labels_are_never_cropped(shape, one_hot):
    y = np.eye(10, dtype="float32")[[3, 9, 0]]
    if shape == "files":
        dataset = convert_rows({"x": as_files([noise(10, 10)] * 3), "y": y}, image="x", label="y", one_hot=one_hot)
    else:
        dataset = convert_rows({"x": np.ones((3, *shape), "float32"), "y": y}, label="y", one_hot=one_hot)
    for transform in T.RandomCrop(6), T.CenterCrop(12), T.Resize(5), T.RandomFlip(1, axis=0):
        assert same_bits(first_batch(dataset, transform=transform)[1], y), transform


@pytest.mark.parametrize("shape", [(100,), (10, 10, 3)])
def test_class_scores_in_memory_stay_too(shape):
    y = np.random.default_rng(0).dirichlet(np.ones(10), 3)
    chain = [T.RandomFlip(1, axis=0), T.RandomCrop(6)]
    [(_, result)] = npy2tfrec.batches((np.ones((3, *shape)), y), transform=chain)
    assert same_bits(result, y)


def test_four_classes_in_memory_are_not_taken_for_boxes():
    x = np.ones((4, 9, 9, 3))
    [(_, y)] = npy2tfrec.batches((x, np.eye(4)), transform=T.RandomFlip())
    assert same_bits(y, np.eye(4))
    with pytest.raises(UsageError, match="looks like boxes"):
        npy2tfrec.batches((x, np.tile([1.0, 2, 5, 6], (4, 1))), transform=T.RandomFlip())


def test_a_label_in_memory_is_blended_only_if_it_is_a_photo():
    x = noise(9, 9)[None]
    [(_, mask)] = npy2tfrec.batches((x, x % 2 * 9), transform=T.Resize(5))
    assert np.unique(mask).tolist() == [0, 9]
    [photos] = npy2tfrec.batches((x, x), transform=T.Resize(5))
    assert same_bits(*photos)


def test_an_input_array_follows_a_flip_after_image_size():
    pixels = noise(8, 8)
    dataset = convert_rows({"image": as_files([pixels]), "depth": [pixels[..., 0].astype("float32")]}, image="image")
    x = first_batch(dataset, image_size=(4, 4), transform=T.RandomFlip(1))
    np.testing.assert_allclose(x["depth"], x["image"][..., 0], atol=1)


def test_features_chooses_what_moves():
    x = noise(8, 8)[None]
    moved, stayed = next(iter(npy2tfrec.batches((x, x), transform=T.RandomFlip(1, features="x"))))
    assert same_bits(moved, x[:, :, ::-1])
    assert same_bits(stayed, x)
