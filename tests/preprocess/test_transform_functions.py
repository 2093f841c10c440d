"""A user's function as a transform: what it gets, what it may return, and where it stands among the other steps."""

import numpy as np
import pyarrow as pa
import pytest
from pictures import class_folders, encoded, noise, save
from support import convert, first_batch, same_bits

import npy2tfrec
from npy2tfrec import Npy2TfrecError, Preprocessor, UsageError
from npy2tfrec import transforms as T

N = np.arange(12)
X = np.arange(36, dtype="float32").reshape(12, 3)


@pytest.fixture
def dataset():
    return convert({"n": N, "x": X, "y": N % 3}, label="y")


def setting(name, make_value):
    """Return a transform that sets one key from the row."""
    return lambda row, rng: {**row, name: make_value(row)}


def in_row(number, name, value):
    """Return a transform that sets a key in the row whose "n" is this number, and leaves all others as they are."""
    return lambda row, rng: {**row, name: value} if row["n"] == number else row


def test_added_keys_are_inputs_or_whatever_they_are_named_as(dataset):
    add = [setting("total", lambda row: row["x"].sum()), setting("half", lambda row: row["total"] / 2)]
    x, y = first_batch(dataset, transform=add)
    assert list(x) == ["n", "x", "total", "half"]
    x, y, weight = first_batch(dataset, transform=add, features="total", label="half", sample_weight="total")
    assert same_bits(x, X.sum(axis=1))
    assert y.tolist() == (x / 2).tolist()
    assert same_bits(weight, x)
    assert npy2tfrec.rows(dataset, features="total", transform=add)[1] == {"total": 12}


def test_a_dropped_key_is_gone_unless_it_is_needed(dataset):
    x, _ = first_batch(dataset, transform=lambda row, rng: {"x": row["x"], "y": row["y"]})
    assert same_bits(x, X)
    assert list(npy2tfrec.rows(dataset, transform=lambda row, rng: {"x": row["x"]})[0]) == ["x"]
    with pytest.raises(UsageError, match='does not return "y"'):
        npy2tfrec.batches(dataset, transform=lambda row, rng: {"x": row["x"]})


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    "transform",
    [
        in_row(7, "x", np.zeros(4, "float32")),
        in_row(7, "x", np.zeros(3)),
        in_row(7, "x", None),
        in_row(7, "y", 0.5),
        in_row(7, "y", "text"),
        in_row(7, "extra", 1),
        lambda row, rng: None if row["n"] == 7 else row,
    ],
)
def test_a_later_result_that_differs_names_its_row(dataset, transform, shuffle):
    with pytest.raises(UsageError, match=r"row 7\b"):
        list(npy2tfrec.batches(dataset, transform=transform, shuffle=shuffle, batch_size=5))


def test_a_python_number_takes_the_dtype_of_the_other_rows():
    dataset = convert({"n": N, "small": N.astype("uint8"), "weight": N.astype("float32")})
    x = first_batch(dataset, transform=[in_row(7, "small", 0), in_row(7, "weight", 0)])
    assert same_bits(x["small"], np.where(N == 7, 0, N).astype("uint8"))
    assert same_bits(x["weight"], x["small"].astype("float32"))
    with pytest.raises(UsageError, match="row 7"):
        first_batch(dataset, transform=in_row(7, "small", 256))


def test_a_change_in_place_leaves_the_users_arrays_alone():
    def double(row, rng):
        row["x"] *= 2
        return row

    x = X.copy()
    assert same_bits(next(iter(npy2tfrec.batches(x, transform=double))), 2 * X)
    assert same_bits(x, X)


def test_an_infinity_that_a_function_makes_in_a_later_row_is_refused(dataset):
    with pytest.raises(Npy2TfrecError, match="has infinite values"):
        first_batch(dataset, transform=in_row(7, "x", np.full(3, np.inf, "float32")))


def test_a_nan_that_a_function_makes_is_filled_in_an_input_and_refused_in_a_label():
    dataset = convert({"n": N, "x": N * 1.0, "y": N * 2.0}, label="y")
    for missing, fill in ("mean", 5.5), ({"x": -1}, -1):
        x, _ = first_batch(dataset, features="x", transform=in_row(7, "x", np.nan), missing=missing)
        assert x.tolist() == np.where(N == 7, fill, N).tolist()
    for normalize_label in False, True:
        with pytest.raises(UsageError, match="NaN"):
            first_batch(dataset, transform=in_row(7, "y", np.nan), normalize_label=normalize_label)


def test_a_function_of_one_argument_is_refused(dataset):
    with pytest.raises(UsageError, match="lambda row, rng"):
        npy2tfrec.batches(dataset, transform=lambda row: row)


def test_an_image_that_a_function_transposes_has_its_channels_first():
    class_folders(each=1)
    dataset = convert("photos")
    transpose = setting("image", lambda row: row["image"].transpose(2, 0, 1))
    normalize = T.Normalize([0, 1, 2], 1)
    expected, _ = first_batch(dataset, transform=[normalize, T.ChannelsFirst()])
    assert same_bits(first_batch(dataset, transform=[transpose, normalize])[0], expected)
    with pytest.raises(UsageError, match="has its channels first"):
        npy2tfrec.batches(dataset, transform=[transpose, T.RandomFlip()])


def test_ragged_rows_stay_ragged_or_get_one_length_and_are_padded_afterwards():
    dataset = convert({"tokens": [[1], [2, 3, 4], [], [5, 6]]})
    add_end = setting("tokens", lambda row: np.append(row["tokens"], 9))
    assert first_batch(dataset, transform=add_end, pad=True).tolist() == [
        [1, 9, 0, 0],
        [2, 3, 4, 9],
        [9, 0, 0, 0],
        [5, 6, 9, 0],
    ]
    odd = setting("tokens", lambda row: [int(token) for token in row["tokens"] if token % 2])
    assert [row.tolist() for row in first_batch(dataset, transform=odd)] == [[1], [3], [], [5]]
    counts = setting("tokens", lambda row: np.bincount(row["tokens"] % 2, minlength=2))
    assert same_bits(first_batch(dataset, transform=counts), np.int64([[0, 1], [2, 1], [0, 0], [1, 1]]))


def test_what_is_made_from_ragged_rows_is_ragged_though_the_first_rows_are_alike():
    dataset = convert({"tokens": [[1, 2]] * 20 + [[3]]})
    doubled = first_batch(dataset, transform=setting("twice", lambda row: 2 * row["tokens"]), features="twice")
    assert [row.tolist() for row in doubled] == [[2, 4]] * 20 + [[6]]


@pytest.fixture
def incomplete():
    columns = {"n": [0, 1, 2], "age": [30, None, 50], "fare": [1.0, None, 3.0], "town": ["Oslo", None, "Rome"]}
    return convert(pa.table(columns))


def test_a_function_sees_missing_values_before_they_are_filled(incomplete):
    fills = {"age": -1, "fare": -2, "town": "none"}
    x = first_batch(incomplete, transform=setting("unknown", lambda row: np.isnan(row["age"])), missing=fills)
    assert x.pop("unknown").tolist() == [False, True, False]
    assert {name: (values.dtype, values.tolist()) for name, values in x.items()} == {
        name: (values.dtype, values.tolist()) for name, values in first_batch(incomplete, missing=fills).items()
    }
    doubled = setting("fare", lambda row: 2 * row["fare"])
    assert first_batch(incomplete, transform=doubled, features="fare", missing=fills).tolist() == [2, -2, 6]


def test_a_function_may_fill_some_values_and_blank_others(incomplete):
    fill = [in_row(1, "age", 40), in_row(1, "fare", 2.5), in_row(1, "town", "Bern"), in_row(2, "age", np.nan)]
    x = first_batch(incomplete, transform=fill, missing={"age": -1, "fare": -2, "town": "none"})
    assert same_bits(x["age"], np.int64([30, 40, -1]))
    assert x["fare"].tolist() == [1, 2.5, 3]
    assert x["town"].tolist() == [b"Oslo", b"Bern", b"Rome"]
    with pytest.raises(UsageError, match=r"row 1\b.*whole number"):
        first_batch(incomplete, transform=in_row(1, "age", 0.5), missing="nan")


def test_a_one_hot_label_is_a_vector():
    y = np.eye(3, dtype="float32")[N % 3]
    dataset = convert({"n": N, "y": y}, label="y", one_hot="y")
    assert same_bits(first_batch(dataset, transform=setting("y", lambda row: row["y"] / 2))[1], y / 2)
    _, ids = first_batch(dataset, transform=in_row(7, "y", y[0]), one_hot=False)
    assert ids.tolist() == np.where(N == 7, 0, N % 3).tolist()
    with pytest.raises(UsageError, match=r"row 7\b.*one-hot"):
        first_batch(dataset, transform=in_row(7, "y", y[0] / 2))


def test_text_is_changed_before_it_is_encoded():
    dataset = convert(pa.table({"words": ["a b", "é f", "g h"], "y": ["cat", "dog", "cat"]}), label="y")
    chain = [setting("words", lambda row: row["words"].decode().upper().split()), setting("y", lambda row: "dog")]
    x, y = first_batch(dataset, transform=chain, encode="labels")
    assert x.tolist() == [[b"A", b"B"], ["É".encode(), b"F"], [b"G", b"H"]]
    assert y.tolist() == [1, 1, 1]


def test_numbers_are_changed_before_they_are_scaled(dataset):
    x, _ = first_batch(dataset, transform=setting("x", lambda row: row["x"] + 100), features="x", normalize=True)
    np.testing.assert_allclose(x, (X + 100 - X.mean(axis=0)) / X.std(axis=0), rtol=1e-5)


def test_a_function_gets_each_row_of_a_window(dataset):
    def change(row, rng):
        return {**row, "n": row["n"] * 10, "y": row["n"] + 100, "noise": rng.random()}

    (n, noises), y = first_batch(dataset, transform=change, window=3, features=["n", "noise"])
    assert n.tolist() == [[10 * start, 10 * start + 10, 10 * start + 20] for start in range(9)]
    assert y.tolist() == list(range(103, 112))
    assert len(np.unique(noises)) == 27


def test_the_frames_of_a_window_and_their_label_get_one_crop():
    frames = np.tile(noise(9, 9), (12, 1, 1, 1))
    x, y = first_batch(convert({"x": frames}), transform=T.RandomCrop(4), window=3, features="x", label="x")
    assert (x == y[:, None]).all()
    assert len(np.unique(y, axis=0)) > 4


def test_a_function_gets_decoded_pixels_between_built_in_transforms():
    pictures = np.stack(list(class_folders(each=2).values()))
    invert = setting("image", lambda row: 255 - row["image"])
    x, _ = first_batch(convert("photos"), transform=[T.CenterCrop(4), invert, T.RandomFlip(1), T.ChannelsFirst()])
    assert same_bits(x, 255 - pictures[:, 1:5, 5:1:-1].transpose(0, 3, 1, 2))


@pytest.mark.parametrize("is_saved", [False, True])
@pytest.mark.parametrize("scale", [T.Normalize(0, 1), setting("image", lambda row: row["image"] / np.float32(255))])
def test_a_preprocessor_takes_the_transforms_of_validation(is_saved, scale):
    paths = [f"photos/{name}" for name in class_folders(each=2)]
    dataset = convert("photos")
    training = [T.RandomResizedCrop(4), scale, T.ChannelsFirst()]
    validation = [T.Resize(5), T.CenterCrop(4), scale, T.ChannelsFirst()]
    preprocessor = Preprocessor(dataset, transform=training, encode="labels")
    if is_saved:
        preprocessor.save("preprocessor.json")
        preprocessor = Preprocessor.load("preprocessor.json")
    expected = first_batch(dataset, transform=validation, encode="labels")
    assert all(map(same_bits, first_batch(dataset, preprocessor=preprocessor, transform=validation), expected))
    rows = [{"image": path} for path in paths]
    assert same_bits(preprocessor(rows, transform=validation), expected[0])
    for other in None, [T.CenterCrop(4), T.ChannelsFirst()]:
        with pytest.raises(UsageError, match="transform="):
            preprocessor(rows, transform=other)
        with pytest.raises(UsageError, match="transform="):
            npy2tfrec.batches(dataset, preprocessor=preprocessor, transform=other)


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_preprocessor_makes_an_added_input(dataset, is_saved):
    add = setting("total", lambda row: row["x"].sum())
    batches = npy2tfrec.batches(dataset, transform=add, features=["total", "n"])
    preprocessor = batches.preprocessor
    if is_saved:
        preprocessor.save("preprocessor.json")
        preprocessor = Preprocessor.load("preprocessor.json")
    total, n = preprocessor({"n": 4, "x": [1, 2, 3]}, transform=add)
    assert same_bits(total, np.float32([6]))
    assert n.tolist() == [4]
    x, _ = first_batch(dataset, preprocessor=preprocessor, transform=add)
    assert same_bits(x[0], X.sum(axis=1))
    with pytest.raises(UsageError, match="transform="):
        preprocessor({"n": 4, "x": [1, 2, 3]})
    with pytest.raises(UsageError, match="transform="):
        npy2tfrec.batches(dataset, preprocessor=preprocessor)


def test_a_preprocessor_gives_one_length_for_a_row_that_has_it_already():
    two_tokens = setting("tokens", lambda row: np.resize(row["tokens"], 2))
    preprocessor = Preprocessor(convert({"tokens": [[1], [2, 3, 4]]}), transform=two_tokens)
    assert same_bits(preprocessor({"tokens": [5, 6]}, transform=two_tokens), np.int64([[5, 6]]))


def test_an_albumentations_pipeline_moves_image_mask_and_boxes(monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")  # Otherwise importing it asks PyPI for its latest version.
    A = pytest.importorskip("albumentations")
    mask = np.zeros((30, 40), "uint8")
    mask[2:8, 3:12] = 1
    mask[20:28, 30:38] = 2
    columns = {
        "image": [encoded(np.dstack([100 * mask] * 3), "PNG")] * 24,
        "mask": [encoded(mask, "PNG")] * 24,
        "boxes": [[[3.0, 2, 12, 8], [30, 20, 38, 28]]] * 23 + [[[3.0, 2, 12, 8]]],
        "classes": [[1, 2]] * 23 + [[1]],
    }
    dataset = convert(columns, image=["image", "mask"], boxes="boxes", label=["mask", "boxes", "classes"])
    box_format = A.BboxParams("pascal_voc", label_fields=["classes"], min_area=0.5)
    pipeline = A.Compose([A.RandomCrop(16, 20), A.HorizontalFlip()], bbox_params=box_format)

    def augment(row, rng):
        pipeline.set_random_seed(int(rng.integers(2**32)))
        result = pipeline(image=row["image"], mask=row["mask"], bboxes=row["boxes"], classes=row["classes"])
        boxes = np.asarray(result["bboxes"], "float32")
        return {**row, "image": result["image"], "mask": result["mask"], "boxes": boxes, "classes": result["classes"]}

    images, y = first_batch(dataset, transform=augment)
    assert images.shape == (24, 16, 20, 3)
    assert (images == 100 * y["mask"]).all()
    assert {len(boxes) for boxes in y["boxes"]} == {0, 1}
    for moved_mask, boxes, classes in zip(y["mask"], y["boxes"], y["classes"], strict=True):
        for box, number in zip(boxes, classes, strict=True):
            rows, columns, _ = np.nonzero(moved_mask == number)
            assert box.round().tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert same_bits(first_batch(dataset, transform=augment)[0], images)


def test_large_images_pass_through_a_function_a_few_at_a_time():
    for number in range(5):
        save(f"photos/{number}.png", np.full((1500, 2000, 3), number, "uint8"))
    steps = [lambda row, rng: {**row, "draw": rng.random()}, T.CenterCrop(2)]
    manifest = convert("photos")
    [whole] = npy2tfrec.batches(manifest, transform=steps)
    singles = list(npy2tfrec.batches(manifest, transform=steps, batch_size=1))
    assert whole["image"][:, 0, 0, 0].tolist() == list(range(5))
    assert whole["draw"].tolist() == [batch["draw"].item() for batch in singles]
