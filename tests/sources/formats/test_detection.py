"""COCO and Pascal VOC in, and the TensorFlow Object Detection API's records out."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from pictures import noise, save
from support import convert, folder_of, notes, run, write

import npy2tfrec
from npy2tfrec import SourceError, UsageError

SIZE = (20, 40)
BOXES = {
    "a.jpg": [("cat", 4, 2, 12, 10), ('it\'s\n\\ "é"', 30, 0, 44, 20)],
    "b.bmp": [],
    "c.png": [("cat", 5, 5, 5, 9)],
}


def coco(path="set/annotations.json", boxes=BOXES, size=SIZE, **changes):
    ids = {name: 7 * number for number, name in enumerate({box[0]: 0 for own in boxes.values() for box in own})}
    document = {
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "images": [{"id": name, "file_name": name, "height": size[0], "width": size[1]} for name in boxes],
        "annotations": [
            {"image_id": image, "category_id": ids[name], "bbox": [x, y, right - x, bottom - y]} | changes
            for image, own in reversed(boxes.items())
            for name, x, y, right, bottom in own
        ],
    }
    write({path: json.dumps(document, default=int)})
    return path


def voc(folder="set/Annotations", boxes=BOXES, size=SIZE, prolog="", more=""):
    for image, own in boxes.items():
        objects = "".join(
            f"<object><name>{name}</name>{more}<part><name>ear</name><bndbox><xmin>0</xmin></bndbox></part><bndbox>"
            f"<ymax>{bottom}</ymax><xmin>{x}</xmin><ymin>{y}.0</ymin><xmax>{right}</xmax></bndbox></object>"
            for name, x, y, right, bottom in own
        )
        head = f"<filename>{image}</filename><size><width>{size[1]}</width><height>{size[0]}</height></size>"
        write({f"{folder}/{Path(image).stem}.xml": f"{prolog}<annotation>{head}{objects}</annotation>"})
    return "set"


@pytest.fixture
def images():
    for name in BOXES:
        save(f"set/images/{name}", noise(*SIZE))


def boxes_of(manifest, split=None, **options):
    return {
        row["id"].decode(): [(n.decode(), *box) for n, box in zip(row["classes"], row["boxes"].tolist(), strict=True)]
        for row in npy2tfrec.rows(manifest, split, ["id", "boxes", "classes"], **options)
    }


def scaled(x, y):
    return {image: [(n, *np.multiply(box, [x, y, x, y])) for n, *box in own] for image, own in BOXES.items()}


@pytest.mark.parametrize("annotate", [coco, voc])
def test_boxes_are_corners_in_pixels_and_follow_the_image(images, annotate, tf):
    manifest = convert(source := annotate())
    own_ids = ["image_id", "category_ids"] if annotate is coco else []
    assert [f.name for f in manifest.features] == ["image", "id", "boxes", "classes", *own_ids]
    assert manifest.labels == ("boxes", "classes") and boxes_of(manifest) == BOXES
    assert "no area, and were kept: 1" in notes(manifest) and "outside their image, and were kept: 1" in notes(manifest)
    assert boxes_of(manifest, image_size=(10, 80)) == scaled(2, 0.5)
    assert boxes_of(convert(source, resize=5)) == boxes_of(convert(manifest, resize=5)) == scaled(0.25, 0.25)
    [(x, y)] = npy2tfrec.load(manifest, image_size=(10, 80))
    assert x.shape == (3, 10, 80, 3) and y["boxes"].to_list()[0][0] == [8, 1, 24, 5]
    [(_, y)] = npy2tfrec.batches(manifest, pad=3, encode="labels", pad_value={"classes": -1})
    assert y["boxes"].shape == (3, 3, 4) and y["classes"].tolist() == [[0, 1, -1], [-1] * 3, [0, -1, -1]]


def test_one_box_in_every_image_is_still_ragged(images):
    manifest = convert(coco(boxes={"a.jpg": BOXES["c.png"]}))
    assert [manifest.feature(name).shape for name in manifest.labels] == [(None, 4), (None,)]
    assert boxes_of(convert(coco(boxes={"b.bmp": []}), like=manifest)) == {"b.bmp": []}


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("is_upright", [True, False])
def test_boxes_cover_the_same_pixels_under_exif(orientation, is_upright):
    stored = np.zeros((*SIZE, 3), "uint8")
    stored[2:10, 4:12] = 255
    save("set/a.png", stored, orientation)
    upright = npy2tfrec.rows(convert("set"))[0]["image"]
    rows, columns, _ = np.nonzero(upright)
    expected = {"a.png": [("x", columns.min(), rows.min(), columns.max() + 1, rows.max() + 1)]}
    is_told = orientation > 4 and not is_upright  # Only the annotation's size can tell.
    source = coco(boxes={"a.png": [("x", 4, 2, 12, 10)]}) if is_told else coco(boxes=expected, size=upright.shape)
    assert boxes_of(manifest := convert(source)) == expected and ("turned upright" in notes(manifest)) == is_told


def test_crowds_and_difficult_boxes_are_kept_and_marked(images):
    for flag, source in (("crowd", coco(iscrowd=1)), ("difficult", voc(more="<difficult>1</difficult>"))):
        manifest = convert(source, format="coco" if flag == "crowd" else "voc")
        assert manifest.ids[:2] == ("id", flag) and f"{flag} (3)" in notes(manifest)
    appended = npy2tfrec.convert(voc(), folder_of(manifest), append=True, format="voc")
    assert [row["difficult"].tolist() for row in npy2tfrec.rows(appended)][::3] == [[True, True], [False, False]]


def test_splits_come_from_file_names_and_image_sets(images):
    voc()
    write({"set/ImageSets/Main/train.txt": "a\r\nb\r\n", "set/ImageSets/Main/val.txt": "c\n"})
    for split, names in (("train", ["a.jpg", "b.bmp"]), ("val", ["c.png"])):
        coco(f"coco/annotations/instances_{split}2017.json", {name: BOXES[name] for name in names})
        coco(f"coco/annotations/person_keypoints_{split}2017.json")
        for name in names:
            save(f"coco/{split}2017/{name}", noise(*SIZE))
    for manifest in (convert("set"), convert("coco")):
        assert boxes_of(manifest, "all") == BOXES and list(boxes_of(manifest, "val")) == ["c.png"]


@pytest.mark.parametrize(
    ("annotate", "message"),
    [
        (lambda: coco(image_id="nobody"), "annotation 0.*image_id"),
        (lambda: coco(category_id=99), "category_id 99"),
        (lambda: coco(bbox=[1, 2, 3]), "four numbers"),
        (lambda: coco(bbox=[1, 2, 3, float("nan")]), "not a number"),
        (lambda: coco(boxes={"../../a.jpg": []}), "leads out"),
        (lambda: coco(boxes={"a.jpg": [], "gone.jpg": []}), "gone.jpg.*\n.*on_error"),
        (lambda: voc(boxes={"../../a.jpg": []}), "leads out"),
        (lambda: voc(boxes={"gone.jpg": []}), "gone.xml has no image"),
        (lambda: voc(more="<oops>"), "a.xml cannot be read"),
        (lambda: voc(prolog='<!DOCTYPE annotation [<!ENTITY e "x">]>'), "never expanded"),
        (lambda: voc(prolog='<!DOCTYPE annotation SYSTEM "other.dtd">', more="&e;"), "never expanded"),
    ],
)
def test_a_bad_annotation_is_named(images, annotate, message):
    with pytest.raises(SourceError, match=message):
        convert(annotate())


def test_a_missing_image_takes_its_boxes_with_it(images):
    for annotate in (coco, voc):
        source = annotate(boxes={"0.jpg": BOXES["c.png"]} | BOXES)
        assert boxes_of(convert(source, on_error="skip", format=annotate.__name__)) == BOXES


def test_stock_tensorflow_parses_the_export_by_the_documented_keys(images, tf):
    from google.protobuf import text_encoding

    save("set/images/c.png", noise(*SIZE[::-1]), orientation=6)
    assert run("convert", coco(), "-o", "data").returncode == 0
    done = run("export", "data", "--to", "detection", "-o", "out")
    assert "clipped to their image, as the API needs: 1" in done.stderr and "upright JPEG or PNG: 2" in done.stderr
    keys = {f"image/{k}": tf.io.FixedLenFeature((), tf.string) for k in ("encoded", "format", "filename", "source_id")}
    keys |= {f"image/{key}": tf.io.FixedLenFeature((), tf.int64) for key in ("height", "width")}
    lists = {f"bbox/{corner}": tf.float32 for corner in ("xmin", "ymin", "xmax", "ymax")}
    lists |= {"class/text": tf.string, "class/label": tf.int64, "is_crowd": tf.int64, "difficult": tf.int64}
    keys |= {f"image/object/{key}": tf.io.RaggedFeature(dtype) for key, dtype in lists.items()}
    found = tf.io.parse_example(next(iter(tf.data.TFRecordDataset("out/train.tfrecord").batch(9))), keys)
    assert found["image/filename"].numpy().tolist() == [name.encode() for name in BOXES]
    assert found["image/format"].numpy().tolist() == [b"jpeg", b"png", b"png"]
    assert [tf.io.decode_image(data).shape for data in found["image/encoded"]] == [(*SIZE, 3)] * 3
    assert (found["image/height"][2], found["image/width"][2]) == SIZE
    corners = np.stack([found[f"image/object/{key}"].flat_values for key in list(lists)[:4]], axis=1)
    assert np.allclose(corners, [[0.1, 0.1, 0.3, 0.5], [0.75, 0, 1, 1], [0.125, 0.25, 0.125, 0.45]])
    assert found["image/object/class/label"].to_list() == [[1, 2], [], [1]]
    lines = Path("out/label_map.pbtxt").read_text(encoding="utf-8").splitlines()
    assert lines[:4] == ["item {", "  id: 1", "  name: 'cat'", "}"] and len(lines) == 8
    assert text_encoding.CUnescape(lines[6][9:-1]) == found["image/object/class/text"][0][1]
    assert run("inspect", "data", "--plot", "plot.png").returncode == 0
    with pytest.raises(UsageError, match="no boxes"):
        npy2tfrec.export(convert("set/images"), "detection", "other")


def test_the_public_annotations(samples):
    expected = json.loads((samples / "images/expected.json").read_text())
    manifest = convert(samples / "images/voc_bccd")
    objects = {own["filename"]: list(map(tuple, own["objects"])) for own in expected.values() if "objects" in own}
    assert boxes_of(manifest) == objects and "no area, and were kept: 2" in notes(manifest)
    whole = convert(samples / "images/coco_datumaro")
    for split in ("train", "val"):
        facts = expected[name := f"coco_datumaro/annotations/instances_{split}.json"]
        alone = convert(samples / "images" / name, image_dir=samples / "images/coco_datumaro/images" / split)
        [(image, boxes)] = boxes_of(alone).items()
        assert boxes_of(whole, split) == {image: boxes} and image == facts["first_file_name"]
        assert (len(boxes), sum(box[3] + box[4] for box in boxes)) == (facts["annotations"], facts["bbox_sum"])
        assert npy2tfrec.rows(whole, split)[0]["crowd"].sum() == facts["crowd"]


def test_every_category_of_a_coco_file_has_an_id_with_or_without_boxes(images):
    def declaring(path, name, *others):
        document = json.loads(Path(coco(path, {"a.jpg": [(name, 0, 0, 1, 1)]})).read_text())
        document["categories"] += [{"id": other, "name": other} for other in others]
        write({path: json.dumps(document)})
        return path

    train, val = declaring("set/train.json", "b", "c", "a"), declaring("set/val.json", "a", "b", "c")
    both, apart = convert("set"), [convert(train), convert(val)]
    assert [one.class_names("classes") for one in (both, *apart, convert(both))] == [["a", "b", "c"]] * 4
    [(_, y)] = npy2tfrec.batches(both, "val", encode="labels", pad=True, pad_value={"classes": -100})
    assert y["classes"].tolist() == [[0]]
    for number, one in enumerate(apart):
        npy2tfrec.export(one, "detection", f"records{number}")
    assert Path("records0/label_map.pbtxt").read_bytes() == Path("records1/label_map.pbtxt").read_bytes()
    more = declaring("set/more.json", "d")
    assert convert([apart[0], convert(more)]).vocabulary("classes") == ["a", "b", "c", "d"]
    like = convert(more, like=both)
    assert like.class_names("classes") == ["a", "b", "c"]
    with pytest.raises(npy2tfrec.DatasetError, match='the class "d"'):
        npy2tfrec.batches(like, encode="labels")


def test_boxes_that_were_drawn_at_another_size_are_refused(images):
    path = coco(size=(40, 80))
    with pytest.raises(SourceError, match='(?s)is 40 x 20.*drawn on one of 80 x 40.*allow="annotated-size"'):
        convert(path)
    assert boxes_of(convert(path, allow="annotated-size")) == BOXES


ONE_BOX = [("cat", 4, 2, 12, 10)]


def voc_year(folder, stems, lists):
    voc(f"{folder}/Annotations", {f"{stem}.jpg": ONE_BOX for stem in stems})
    for stem in stems:
        save(f"{folder}/JPEGImages/{stem}.jpg", noise(*SIZE, folder + stem))
    write({f"{folder}/ImageSets/Main/{name}.txt": text for name, text in lists.items()})


def stems_by_split(manifest):
    return {split: "".join(name[0] for name in boxes_of(manifest, split)) for split in manifest.splits}


def edit_coco(path, change):
    document = json.loads(Path(path).read_text())
    change(document)
    write({path: json.dumps(document)})
    return path


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({"trainval": "a\nb\nc", "test": "d"}, {"train": "abc", "test": "d"}),
        ({"trainval": "a\nb\nc", "val": "c", "test": "d"}, {"train": "ab", "val": "c", "test": "d"}),
        ({"trainval": "a\nb\nc\nd", "train": "a\nb"}, {"train": "ab", "val": "cd"}),
        ({"cat_train": "a  1\nb -1", "dog_train": "c 0", "cat_val": "d 1"}, {"train": "abc", "val": "d"}),
        ({"train": "a.jpg\nb.xml\nJPEGImages/c.jpg x", "val": "C:\\me\\d.jpg"}, {"train": "abc", "val": "d"}),
        ({"test": "b"}, {"train": "acd", "test": "b"}),
    ],
)
def test_voc_lists_are_found_from_any_folder(lists, expected):
    voc_year("VOCdevkit/VOC2007", "abcd", lists)
    save("VOCdevkit/VOC2007/SegmentationClass/a.png", noise(*SIZE))
    archive = shutil.make_archive("packed", "zip", ".", "VOCdevkit")
    for source in ("VOCdevkit", "VOCdevkit/VOC2007", "VOCdevkit/VOC2007/Annotations", archive):
        assert stems_by_split(convert(source)) == expected


def test_each_year_of_voc_has_its_own_lists():
    voc_year("kit/VOC2007", "abc", {"trainval": "a\nb", "test": "c"})
    voc_year("kit/VOC2012", "cde", {"train": "c", "val": "d"})
    manifest = convert("kit")
    assert stems_by_split(manifest) == {"train": "abc", "val": "d", "test": "c"}
    assert "Skipped 1 annotation" in notes(manifest)
    write({"kit/VOC2012/ImageSets/Main/val.txt": "c"})
    with pytest.raises(SourceError, match='val.txt lists "c", and so does train.txt.*\n.*declared-splits'):
        convert("kit")
    assert convert("kit", allow="declared-splits").splits["train"].rows == 6


def test_previews_are_not_taken_for_the_images():
    voc_year("set", "ab", {})
    for stem in "ab":
        save(f"set/AnnotationsVisualization/{stem}.jpg", noise(*SIZE))
    expected = [Path(f"set/JPEGImages/{stem}.jpg").read_bytes() for stem in "ab"]
    assert [row["image"] for row in npy2tfrec.rows(convert("set"), decode=False)] == expected
    Path("set/JPEGImages").rename("set/photos")
    with pytest.raises(SourceError, match="could be.*\n.*image_dir"):
        convert("set")
    assert [row["image"] for row in npy2tfrec.rows(convert("set", image_dir="set/photos"), decode=False)] == expected


def test_an_empty_first_xml_file_is_named(images):
    write({f"{voc()}/Annotations/a.xml": ""})
    with pytest.raises(SourceError, match="a.xml cannot be read as Pascal VOC: it is empty"):
        convert("set")
    Path("set/Annotations/a.xml").unlink()
    assert list(boxes_of(convert("set"))) == ["b.bmp", "c.png"]


@pytest.mark.parametrize(("encoding", "name"), [("gb2312", "螺栓"), ("Shift_JIS", "ねじ"), ("utf-16", "é"), ("", "é")])
def test_xml_is_read_in_its_encoding(images, encoding, name):
    boxes = {"a.jpg": [(name, 4, 2, 12, 10)]}
    voc(boxes=boxes, prolog=f'<?xml version="1.0" encoding="{encoding}"?>' if encoding else "")
    file = Path("set/Annotations/a.xml")
    file.write_bytes(file.read_bytes().decode().encode(encoding or "cp1252"))
    if not encoding:
        with pytest.raises(SourceError, match='a.xml cannot be read as text.*\n.*encoding="cp1252"'):
            convert("set")
    assert boxes_of(convert("set", encoding=None if encoding else "cp1252")) == boxes


def test_a_turned_box_becomes_the_box_around_it(images):
    boxes = {"a.jpg": [("x", 10, 8, 26, 12)]}
    expected = {"a.jpg": [("x", 16, 2, 20, 18)]}
    assert boxes_of(convert(coco(boxes=boxes, attributes={"rotation": 270.0}))) == expected
    attribute = "<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>"
    assert boxes_of(convert(voc(boxes=boxes, more=attribute), format="voc")) == expected
    turned = f"<robndbox><cx>18</cx><cy>10</cy><w>16</w><h>4</h><angle>{np.pi / 2}</angle></robndbox>"
    write({"set/Annotations/a.xml": f"<annotation><object><name>x</name>{turned}</object></annotation>"})
    assert boxes_of(convert("set", format="voc")) == expected
    [(_, *box)] = boxes_of(convert(coco(boxes=boxes, attributes={"rotation": 45})))["a.jpg"]
    assert np.allclose(box, np.array([18, 10, 18, 10]) + np.array([-1, -1, 1, 1]) * 10 / 2**0.5)


def test_categories_keep_apart(images):
    path = coco(boxes={"a.jpg": [("crane", 0, 0, 1, 1), ("other", 0, 0, 2, 2)]})
    edit_coco(path, lambda document: document["categories"][1].update(name="crane"))
    assert [box[0] for box in boxes_of(convert(path))["a.jpg"]] == ["crane (0)", "crane (7)"]
    edit_coco(path, lambda document: document["categories"].append({"id": 7, "name": "nut"}))
    with pytest.raises(SourceError, match='category id 7 is both "crane" and "nut"'):
        convert(path)
    categories = [{"id": 0, "name": "cat", "supercategory": "none"}, {"id": 1, "name": "cat", "supercategory": "cat"}]
    edit_coco(coco(boxes={"a.jpg": ONE_BOX}, category_id=1), lambda document: document.update(categories=categories))
    assert convert(path).class_names("classes") == ["cat"]


@pytest.mark.parametrize("start", ["/data/upload/3/", "images/3/", "C:\\me\\", "http://localhost/files/"])
def test_paths_of_the_labelling_machine_lead_to_the_images(images, start):
    boxes = {start + name: own for name, own in BOXES.items()}
    path = coco(boxes=boxes)
    assert boxes_of(convert(path)) == boxes_of(convert(path, image_dir="set/images")) == boxes
    coco(boxes={f"{start}x/a.jpg": [], f"{start}y/a.jpg": []})
    with pytest.raises(SourceError, match="would both be"):
        convert(path, image_dir="set/images")
    for folder in "xy":
        save(f"set/images/{folder}/a.jpg", noise(*SIZE, folder))
    assert len(boxes_of(convert(path, image_dir="set/images"))) == 2


def numbered_coco(path, image_id, category_id):
    document = {
        "images": [{"id": image_id, "file_name": "5.png"}],
        "categories": [{"id": category_id, "name": "cat"}],
        "annotations": [{"image_id": image_id, "category_id": category_id, "bbox": [4, 2, 8, 5]}],
    }
    write({path: json.dumps(document)})
    save("set/5.png", noise(*SIZE))
    return path


def test_coco_ids_are_kept_and_exported():
    path = numbered_coco("set/own.json", 2**40, 18)
    for manifest in (convert(path), convert(shutil.make_archive("packed", "zip", "set"))):
        [row] = npy2tfrec.rows(manifest)
        assert (row["image_id"], row["category_ids"].tolist()) == (2**40, [18])
        assert manifest.inputs == ("image",) and manifest.ids == ("id", "image_id", "category_ids")
    plain = numbered_coco("set/plain.json", 5, 1)
    without_ids = convert(plain)
    assert without_ids.ids == ("id",) and "image_id" in convert(plain, id="image_id").ids
    for number, (dataset, source_id) in enumerate([(manifest, b"%d" % 2**40), (without_ids, b"5")]):
        npy2tfrec.export(dataset, "detection", f"records{number}")
        [record] = npy2tfrec.rows(convert(f"records{number}/train.tfrecord"))
        assert record["image/source_id"] == source_id and np.allclose(record["image/object/area"], 40)
    assert convert(path, like=without_ids).ids == ("id",)
    assert npy2tfrec.convert(path, folder_of(without_ids), append=True).splits["train"].rows == 2
    appended = npy2tfrec.convert(plain, folder_of(manifest), append=True)
    assert [row["image_id"] for row in npy2tfrec.rows(appended)] == [2**40, 5]


def test_category_ids_follow_their_boxes_into_tiles(images):
    manifest = convert(coco(boxes={"a.jpg": BOXES["a.jpg"]}), tile=(20, 20))
    assert [row["category_ids"].tolist() for row in npy2tfrec.rows(manifest)] == [[0], [7]]


@pytest.mark.parametrize("kind", ["voc", "yolo"])
def test_other_annotations_are_appended_to_coco_without_its_ids(images, kind):
    manifest = convert(coco(iscrowd=1))
    save("more/images/d.jpg", noise(*SIZE, 5))
    if kind == "voc":
        voc("more/Annotations", {"d.jpg": [("cat", 10, 5, 30, 15)]})
    else:
        write({"more/labels/d.txt": "0 0.5 0.5 0.5 0.5", "more/classes.txt": "cat"})
    appended = npy2tfrec.convert("more", folder_of(manifest), append=True)
    assert boxes_of(appended) == BOXES | {"d.jpg": [("cat", 10, 5, 30, 15)]}
    npy2tfrec.export(appended, "parquet", "table")
    table = pq.read_table("table").to_pydict()
    assert (table["image_id"], table["category_ids"][3], table["crowd"][3]) == ([*BOXES, None], None, [False])
    npy2tfrec.export(appended, "detection", "records")
    records = npy2tfrec.rows(convert("records/train.tfrecord"))
    assert [record["image/source_id"].decode() for record in records] == [*BOXES, "d"]
    assert len(next(iter(npy2tfrec.batches(appended, pad=True, encode="labels", pad_value=-1)))[0]) == 4
    assert [split.rows for split in convert("more", like=manifest).splits.values()] == [1]
    assert convert(appended, tile=(20, 20)).splits["train"].rows == 8


def test_voc_lists_may_lie_beside_the_folders(images):
    write({"set/train.txt": "a\nb\n", "set/test.txt": "c\n"})
    assert list(boxes_of(convert(voc()), "test")) == ["c.png"]


def test_xml_files_that_are_all_empty_are_named(images):
    write({f"set/Annotations/{Path(image).stem}.xml": "" for image in BOXES})
    with pytest.raises(SourceError, match=r"\.xml cannot be read as Pascal VOC: it is empty"):
        convert("set")
