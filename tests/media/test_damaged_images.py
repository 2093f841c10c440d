"""Images whose pixels would be wrong are refused, and those that are only untidy load as they are shown."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from pictures import encoded, noise, pixels_of, save
from PIL import Image, ImageOps, PngImagePlugin
from support import convert

import npy2tfrec
from npy2tfrec import Npy2TfrecError, SourceError

END = b"\xff\xd9"
KINDS = {
    "plain": {},
    "grey": {"mode": "L"},
    "progressive": {"progressive": True},
    "CMYK": {"mode": "CMYK"},
    "restarts": {"restart_marker_rows": 1},
}
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description xmlns:tiff="http://ns.adobe.com/tiff/1.0/" tiff:Orientation="6"/></rdf:RDF></x:xmpmeta>'
)


def put(name, content):
    Path("photos").mkdir(exist_ok=True)
    Path("photos", name).write_bytes(content)


def padded(data, marker):
    """Return a JPEG with bytes that mean nothing before the last marker of a kind."""
    position = data.rindex(marker)
    return data[:position] + bytes(16) + data[position:]


def as_pillow_shows(data):
    with Image.open(io.BytesIO(data)) as image:
        return np.asarray(image.convert("RGB"))


@pytest.mark.parametrize("resize", [None, 16])
@pytest.mark.parametrize("kind", KINDS)
def test_a_jpeg_whose_data_ends_early_is_refused(kind, resize):
    whole = encoded(noise(80, 96), "JPEG", **KINDS[kind])
    put("whole.jpg", whole)
    for padding, data in enumerate((whole, padded(whole, b"\xff\xdb"))):
        for length in (len(data) * 4 // 10, len(data) - 40):
            for number, ending in enumerate((b"", END, END + bytes(9))):
                put(f"cut-{padding}-{length}-{number}.jpg", data[:length] + ending)
    with pytest.raises(SourceError, match=r"cut-0.*cut short.*\n.*on_error"):
        convert("photos", resize=resize)
    rows = npy2tfrec.rows(convert("photos", resize=resize, on_error="skip"))
    assert [row["id"] for row in rows] == [b"whole.jpg"]


@pytest.mark.parametrize("kind", KINDS)
def test_harmless_padding_in_a_jpeg_passes(kind):
    pixels = noise(80, 96)
    pixels[48:] = 128  # This is the grey with which a decoder fills in missing data.
    whole = encoded(pixels, "JPEG", **KINDS[kind])
    files = [padded(whole, marker) for marker in (b"\xff\xdb", b"\xff\xda", END)]
    files += [whole + bytes(100), files[0] + b"trailer", files[2] + whole]
    for number, data in enumerate(files):
        put(f"{number}.jpg", data)
    manifest = convert("photos")
    np.testing.assert_array_equal(pixels_of(manifest), [as_pillow_shows(whole)] * 6)
    expected = np.asarray(Image.fromarray(as_pillow_shows(whole)).resize((72, 60), Image.BILINEAR), int)
    assert np.abs(pixels_of(manifest, image_size=(60, 72)) - expected).max() <= 1
    assert np.shape(pixels_of(convert("photos", resize=20))) == (6, 20, 24, 3)


def test_a_preprocessor_turns_and_refuses_new_files_as_convert_does():
    save("photos/a.jpg", noise(16, 16))
    preprocessor = npy2tfrec.Preprocessor(convert("photos"))
    save("turned.jpg", noise(16, 16), orientation=6)
    with Image.open("turned.jpg") as image:
        np.testing.assert_array_equal(preprocessor({"image": "turned.jpg"})[0], ImageOps.exif_transpose(image))
    for ending in (b"", END):
        with pytest.raises(Npy2TfrecError, match="cut short"):
            preprocessor({"image": Path("photos/a.jpg").read_bytes()[:-60] + ending})


def png_with_chunk_at_the_end(pixels, kind, body):
    data = encoded(pixels, "PNG")
    chunk = struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
    return data[:-12] + chunk + data[-12:]


def turned_files(pixels):
    """Return files of some pixels with the orientation 6, which is a quarter turn clockwise."""
    text = PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP)
    exif = Image.Exif()
    exif[274] = 6
    return {
        "xmp.jpg": encoded(pixels, "JPEG", xmp=XMP.encode()),
        "xmp.png": encoded(pixels, "PNG", pnginfo=text),
        "xmp.webp": encoded(pixels, "WEBP", xmp=XMP.encode(), lossless=True),
        "xmp.tif": encoded(pixels, "TIFF", tiffinfo={700: XMP.encode()}),
        "late_exif.png": png_with_chunk_at_the_end(pixels, b"eXIf", exif.tobytes().removeprefix(b"Exif\0\0")),
        "late_xmp.png": png_with_chunk_at_the_end(pixels, b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + XMP.encode()),
    }


@pytest.mark.parametrize("name", turned_files(noise(1, 1)))
def test_an_orientation_in_xmp_or_after_the_pixels_is_applied(name):
    stored = noise(16, 32)
    put(name, turned_files(stored)[name])
    if name.endswith(".jpg"):
        stored = as_pillow_shows(encoded(stored, "JPEG"))
    [batch] = npy2tfrec.batches(convert("photos"))
    np.testing.assert_array_equal(batch[0], np.rot90(stored, -1))
    assert pixels_of(convert("photos", resize=8))[0].shape == (16, 8, 3)


def test_a_damaged_png_with_an_orientation_is_refused():
    data = bytearray(turned_files(noise(16, 32))["late_exif.png"])
    data[data.index(b"IDAT") + 4] ^= 0xFF
    put("a.png", data)
    with pytest.raises(SourceError, match="a.png.*damaged"):
        convert("photos")


def tiff(bands, *, bits=8, photometric=1, extra=0):
    """Return a TIFF of one pixel, whose bands after the grey or the colours are of the kind `extra`."""
    colours = 3 if photometric == 2 else 1
    pixel = bytes(range(1, bands * bits // 8 + 1))
    tags = {256: [1], 257: [1], 258: [bits] * bands, 259: [1], 262: [photometric], 273: [8], 277: [bands]}
    tags |= {278: [1], 279: [len(pixel)]}
    if extra is not None:
        tags[338] = [extra] * (bands - colours)
    body = pixel.ljust(32, b"\0")
    entries = b""
    for tag, values in sorted(tags.items()):
        value = struct.pack(f"<{len(values)}H", *values).ljust(4, b"\0")
        if len(value) > 4:
            offset = 8 + len(body)
            body += value
            value = struct.pack("<I", offset)
        entries += struct.pack("<HHI", tag, 3, len(values)) + value
    return b"II*\0" + struct.pack("<I", 8 + len(body)) + body + struct.pack("<H", len(tags)) + entries + bytes(4)


@pytest.mark.parametrize("bands", [4, 5, 13])
@pytest.mark.parametrize("options", [{}, {"bits": 16}, {"photometric": 2}, {"photometric": 2, "extra": None}], ids=str)
def test_a_tiff_that_would_lose_bands_is_refused(bands, options):
    put("a.tif", tiff(bands, **options))
    with pytest.raises(SourceError, match="a.tif.*bands.*samples"):
        convert("photos", format="images")


def test_a_tiff_with_alpha_or_in_cmyk_is_an_ordinary_image():
    put("a.tif", tiff(4, photometric=2, extra=2))
    put("b.tif", encoded(np.uint8([[[5, 6, 7]]]), "TIFF", "CMYK"))
    assert np.ravel(pixels_of(convert("photos"), channels=4)).tolist() == [1, 2, 3, 4, 5, 6, 7, 255]


@pytest.mark.parametrize(("ink", "ground"), [(0, 255), (255, 0)])
def test_strokes_on_a_transparent_ground_can_be_seen(ink, ground):
    drawing = np.full((8, 8, 4), (ink, ink, ink, 0), "uint8")
    drawing[3, :, 3] = 255
    save("photos/a.png", drawing)
    manifest = convert("photos")
    for channels in (1, 3):
        [pixels] = pixels_of(manifest, channels=channels)
        np.testing.assert_array_equal(pixels[..., 0], np.where(drawing[..., 3], ink, ground))
    np.testing.assert_array_equal(pixels_of(manifest, channels=4)[0], drawing)
