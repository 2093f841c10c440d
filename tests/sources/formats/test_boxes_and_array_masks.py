"""`--boxes` and `--mask`: boxes and masks of any source follow their image, also after an export."""

import json

import numpy as np
import pytest
from pictures import encoded, noise, save
from PIL import Image
from support import convert, first_batch, folder_of, refusal, write

import npy2tfrec
from npy2tfrec import UsageError
from npy2tfrec import transforms as T

LEFT = [2, 4, 8, 12]
RIGHT = [32, 2, 38, 9]
BOXES = {
    "ragged": [[LEFT, RIGHT], [], [RIGHT]],
    "equally many": [[LEFT, RIGHT], [RIGHT, LEFT], [LEFT, LEFT]],
    "one": [LEFT, RIGHT, LEFT],
}
OPTIONS = {"image": "image", "label": "boxes,classes"}


def class_of(box):
    return "left" if box == LEFT else "right"


def source_of(form, boxes):
    """Return a source of 20 x 40 images with these boxes, and the options that read it."""
    save("a.png", noise(20, 40))
    classes = [class_of(row) if row in (LEFT, RIGHT) else [class_of(box) for box in row] for row in boxes]
    table = {"image": ["a.png"] * len(boxes), "boxes": boxes, "classes": classes}
    rows = [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]
    if form in ("int32", "float32"):
        for row in rows:
            row["image"] = encoded(noise(20, 40), "PNG")
            row["boxes"] = np.array(row["boxes"], form) if row["boxes"] else np.zeros((0, 4), form)
        return iter(rows), OPTIONS
    if form == "csv":
        lines = [
            f'a.png,"{row["boxes"]}","{row["classes"]}"\n'.replace("'left'", "0").replace("'right'", "1")
            for row in rows
        ]
        write({"t.csv": "image,boxes,classes\n" + "".join(lines)})
        return "t.csv", OPTIONS | {"array": "boxes" if isinstance(classes[0], str) else "boxes,classes"}
    write({"t.parquet": table, "t.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    return f"t.{form}", OPTIONS


def values(manifest, name="boxes", **options):
    return [np.asarray(row[name]).tolist() for row in npy2tfrec.rows(manifest, **options)]


def halved(boxes):
    return [np.divide(row, 2).tolist() for row in boxes]


def exported(manifest):
    npy2tfrec.export(manifest, "parquet", "exported", overwrite=True)
    return "exported"


@pytest.mark.parametrize("kind", BOXES)
@pytest.mark.parametrize("form", ["int32", "float32", "parquet", "jsonl", "csv"])
def test_boxes_follow_their_image(form, kind):
    boxes = BOXES[kind]

    def converted(**more):
        source, options = source_of(form, boxes)
        return convert(source, **options, **more)

    with pytest.raises(npy2tfrec.Npy2TfrecError, match="boxes=.boxes"):
        converted(resize=10)
    with pytest.raises(UsageError, match="boxes=.boxes"):
        values(converted(), image_size=(10, 20))
    assert values(converted(resize=10, allow="unmoved-label")) == boxes
    assert values(converted(boxes="boxes", resize=10)) == halved(boxes)

    manifest = converted(boxes="boxes")
    assert values(manifest) == boxes
    assert values(manifest, image_size=(10, 20)) == halved(boxes)
    for again in (folder_of(manifest), exported(manifest)):
        assert values(convert(again), image_size=(10, 20)) == halved(boxes)
        assert values(convert(again, resize=10)) == halved(boxes)

    crop = {"transform": T.CenterCrop((20, 30))}
    tiled = converted(boxes="boxes", tile=(20, 20))
    if kind == "one":
        assert values(manifest, **crop)[:2] == [[0, 4, 3, 12], [27, 2, 30, 9]]
        assert values(tiled)[:4] == [LEFT, [0] * 4, [0] * 4, [12, 2, 18, 9]]
        return
    assert values(manifest, **crop)[0] == [[0, 4, 3, 12], [27, 2, 30, 9]]
    left, right = (0, 1) if form == "csv" else (b"left", b"right")  # A CSV file has no lists of text.
    assert values(manifest, "classes", transform=T.CenterCrop((2, 40))) == [[left] * row.count(LEFT) for row in boxes]
    assert values(tiled)[::2] == [[LEFT] * row.count(LEFT) for row in boxes]
    assert values(tiled)[1::2] == [[[12, 2, 18, 9]] * row.count(RIGHT) for row in boxes]
    assert values(tiled, "classes")[1::2] == [[right] * row.count(RIGHT) for row in boxes]


@pytest.mark.parametrize("form", ["parquet", "jsonl"])
def test_a_missing_box(form):
    source_of(form, [LEFT])
    rows = [{"image": "a.png", "boxes": box} for box in (None, LEFT, None, RIGHT)]
    write({"t.parquet": {name: [row[name] for row in rows] for name in rows[0]}})
    write({"t.jsonl": "".join(json.dumps(row) + "\n" for row in rows)})
    manifest = convert(f"t.{form}", image="image", boxes="boxes", resize=10)
    batch = first_batch(manifest, batch_size=4, missing="mask")
    assert batch["boxes"][1::2].tolist() == halved([LEFT, RIGHT])
    assert batch["boxes_missing"].reshape(4, -1).all(axis=1).tolist() == [True, False, True, False]


def test_a_pack_of_four_columns():
    save("a.png", noise(20, 40))
    write({"t.csv": "image,x1,y1,x2,y2\na.png,2,4,8,12\na.png,32,2,38,9\n"})
    options = {"image": "image", "pack": "box=x1,y1,x2,y2", "label": "box"}
    assert "looks like boxes" in refusal("t.csv", **options, resize=10)
    assert "Convert without it first" in refusal("t.csv", **options, boxes="box", resize=10)
    manifest = convert("t.csv", **options, boxes="box")
    assert values(manifest, "box", image_size=(10, 20)) == halved([LEFT, RIGHT])
    assert values(convert(folder_of(manifest), resize=10), "box") == halved([LEFT, RIGHT])


@pytest.mark.parametrize("options", [{}, {"resize": 10}, {"tile": (10, 10)}])
@pytest.mark.parametrize("boxes", [[[1, 2, 3]], [[1, 2, 3, 4], [1, 2, 3]], [1, 2, 3, 4, 5], 7, "text"])
def test_what_is_no_box_is_refused(boxes, options):
    rows = [{"image": encoded(noise(20, 40), "PNG"), "b": boxes}]
    assert "'b'" in refusal(iter(rows), image="image", boxes="b", **options).replace('"', "'")


@pytest.mark.parametrize("kind", BOXES)
def test_export_for_the_detection_api(kind):
    source, options = source_of("parquet", BOXES[kind])
    npy2tfrec.export(convert(source, **options, boxes="boxes"), "detection", "api")
    row = next(iter(npy2tfrec.rows(convert("api/train.tfrecord"))))
    count = 1 if kind == "one" else 2
    assert np.ravel(row["image/object/bbox/xmin"]) == pytest.approx([2 / 40, 32 / 40][:count])
    assert np.ravel(row["image/object/class/text"]).tolist() == [b"left", b"right"][:count]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"image": noise(20, 40)}, "needs image files"),
        ({"classes": [0, 1]}, "a name for each box"),
        ({"classes": ["a"]}, "for each box"),
    ],
)
def test_what_the_detection_api_cannot_take(changes, message):
    row = {"image": encoded(noise(20, 40), "PNG"), "boxes": [LEFT, RIGHT], "classes": ["a", "b"]} | changes
    manifest = convert(iter([row]), image=None if "image" in changes else "image", boxes="boxes")
    with pytest.raises(UsageError, match=message):
        npy2tfrec.export(manifest, "detection", "api")


SOURCES = {"image": "img/{id}.png", "mask": "seg/{id}.npy"}


def array_masks(widths=(40, 40), dtype="uint8"):
    masks = [(noise(30, width, number)[..., 0] % 3 * 100).astype(dtype) for number, width in enumerate(widths)]
    for number, mask in enumerate(masks):
        save(f"img/{number}.png", noise(*mask.shape))
        write({f"seg/{number}.npy": mask})
    return masks


def nearest(masks, size=None):
    """Return the masks at half their size, or at this one."""
    images = [Image.fromarray(mask.astype("uint8")) for mask in masks]
    return [np.array(image.resize(size or (image.width // 2, 15), Image.NEAREST)).tolist() for image in images]


@pytest.mark.parametrize(("widths", "dtype"), [((40, 40), "uint8"), ((40, 60), "int64")])
def test_array_masks_follow_their_image(widths, dtype):
    masks = array_masks(widths, dtype)
    assert "mask='mask'" in refusal(SOURCES, label="mask", resize=15).replace('"', "'")
    resized = convert(SOURCES, label="mask", mask="mask", resize=15)
    assert values(resized, "mask") == nearest(masks)
    assert resized.feature("mask").dtype == dtype
    manifest = convert(SOURCES, label="mask", mask="mask")
    assert values(manifest, "mask", image_size=(15, 20)) == nearest(masks, (20, 15))
    for again in (folder_of(manifest), exported(manifest)):
        assert values(convert(again), "mask", image_size=(15, 20)) == nearest(masks, (20, 15))
        smaller = convert(again, resize=15)
        assert smaller.feature("mask").mask and values(smaller, "mask") == nearest(masks)
    assert values(convert(SOURCES, like=resized), "mask") == nearest(masks)


def test_duplicates_are_dropped_beside_array_masks_that_shrink():
    masks = array_masks()
    save("img/2.png", noise(30, 40, "other"))
    write({"seg/2.npy": np.zeros((30, 40), "uint8")})
    manifest = convert(SOURCES, label="mask", mask="mask", resize=15, drop_duplicates=True)
    assert values(manifest, "mask") == nearest([masks[0], np.zeros((30, 40))])


def test_png_masks_stay_masks_after_an_export():
    masks = array_masks()
    for number, mask in enumerate(masks):
        save(f"seg/{number}.png", mask)
    manifest = convert(SOURCES | {"mask": "seg/{id}.png"}, label="mask")
    smaller = convert(exported(manifest), resize=15)
    assert smaller.feature("mask").mask
    assert np.squeeze(values(smaller, "mask")).tolist() == nearest(masks)


def test_values_of_array_masks_become_classes():
    masks = array_masks()
    classes = [(mask // 100).tolist() for mask in masks]
    options = {"label": "mask", "mask": "mask"}
    manifest = convert(SOURCES, **options, mask_values="0,100,200")
    assert values(manifest, "mask") == classes
    assert values(convert(folder_of(manifest), like=manifest), "mask") == classes
    assert "0.npy" in refusal(SOURCES, **options, mask_values="0,100")
    alone = convert({"x": np.zeros((2, 30, 40)), "mask": np.stack(masks)}, **options, mask_values="0,100,200")
    assert values(alone, "mask") == classes
