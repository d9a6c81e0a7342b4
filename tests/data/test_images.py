import io
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from data.data_files import touch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from fedflock.data import images
from fedflock.data.images import UnreadableImage, decode, find_images, image_size, read_bytes
from fedflock.data.listing import HAS_AVIF
from fedflock.errors import FedflockError

FORMATS = ["JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", *(["AVIF"] if HAS_AVIF else [])]
NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (24, 32, 3), dtype=np.uint8))
RED, WHITE = (255, 0, 0), (255, 255, 255)


def encode(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def png_claiming(width, height):
    content = encode(NOISE)
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


@pytest.mark.parametrize(
    ("kind", "mode", "colour", "options", "expected"),
    [
        *((kind, "RGB", RED, {}, RED) for kind in FORMATS),
        ("JPEG", "L", 90, {}, (90, 90, 90)),
        ("JPEG", "CMYK", (0, 255, 255, 0), {}, RED),
        ("TIFF", "CMYK", (0, 255, 255, 0), {}, RED),
        ("PNG", "1", 1, {}, WHITE),
        ("PNG", "RGBA", (255, 0, 0, 128), {}, (255, 127, 127)),
        ("PNG", "LA", (0, 0), {}, WHITE),
        ("PNG", "RGB", RED, {"transparency": RED}, WHITE),
        ("TIFF", "P", RED, {}, RED),
        ("PNG", "P", RED, {"transparency": 0}, WHITE),
        ("GIF", "P", RED, {"transparency": 0}, WHITE),
        *(
            (kind, "RGB", RED, {"save_all": True, "append_images": [Image.new("RGB", (8, 6))]}, RED)
            for kind in ("GIF", "PNG", "TIFF", "WEBP", "MPO")
        ),
    ],
)
def test_formats_and_modes(kind, mode, colour, options, expected):
    pixels = decode(encode(Image.new(mode, (8, 6), colour), kind, **options))
    assert (pixels.shape, pixels.dtype) == ((6, 8, 3), np.uint8)
    np.testing.assert_allclose(pixels[0, 0], expected, atol=3)


@pytest.mark.parametrize(
    ("kind", "dtype", "values", "expected"),
    [
        ("PNG", "u2", [0, 13107, 65535], [0, 51, 255]),
        ("TIFF", ">u2", [0, 13107, 65535], [0, 51, 255]),
        ("PPM", "u2", [0, 13107, 65535], [0, 51, 255]),
        ("PNG", "u2", [0, 819, 4095], [0, 51, 255]),
        ("PNG", "u2", [0, 205, 1023], [0, 51, 255]),
        ("PNG", "u2", [0, 257, 771], [0, 1, 3]),
        ("TIFF", "i4", [-100, 0, 400], [0, 51, 255]),
        ("TIFF", "f4", [np.nan, 0.2, 1.01], [0, 51, 255]),
        ("TIFF", "f4", [0, 51, 200], [0, 51, 200]),
        ("TIFF", "f4", [-5, -5, np.inf], [0, 0, 255]),
    ],
)
def test_deep_grey_is_scaled(kind, dtype, values, expected):
    content = encode(Image.fromarray(np.array([values], dtype=dtype)), kind)
    assert decode(content)[0, :, 0].tolist() == expected


@pytest.mark.parametrize("kind", sorted({*FORMATS} - {"BMP", "GIF", "PPM"}))
def test_exif_rotation(tmp_path, kind):
    image, exif = Image.new("L", (32, 16)), Image.Exif()
    image.paste(255, (0, 0, 16, 16))
    exif[0x0112] = 6
    path = tmp_path / "turned"
    path.write_bytes(encode(image, kind, exif=exif))
    pixels = decode(read_bytes(str(path)))
    assert pixels.shape == (32, 16, 3)
    assert pixels[:12].min() > 200 > 50 > pixels[20:].max()
    assert image_size(str(path)) == (16, 32)


@pytest.mark.parametrize(
    ("orientation", "upright"),
    [
        (1, [[1, 2, 3], [4, 5, 6]]),
        (2, [[3, 2, 1], [6, 5, 4]]),
        (3, [[6, 5, 4], [3, 2, 1]]),
        (4, [[4, 5, 6], [1, 2, 3]]),
        (5, [[1, 4], [2, 5], [3, 6]]),
        (6, [[4, 1], [5, 2], [6, 3]]),
        (7, [[6, 3], [5, 2], [4, 1]]),
        (8, [[3, 6], [2, 5], [1, 4]]),
    ],
)
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_every_exif_orientation(tmp_path, kind, orientation, upright):
    exif, path = Image.Exif(), tmp_path / "turned"
    exif[0x0112] = orientation
    stored = Image.fromarray(np.array([[1, 2, 3], [4, 5, 6]], dtype=np.uint8))
    path.write_bytes(encode(stored, kind, exif=exif))
    assert decode(path.read_bytes())[..., 0].tolist() == upright
    assert image_size(str(path)) == (len(upright[0]), len(upright))


def test_16_bit_colour_is_scaled():
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0)
    row = b"IDAT" + zlib.compress(struct.pack(">B3H", 0, 65535, 13107, 0))
    content = b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(row) + chunk(b"IEND")
    assert decode(content).tolist() == [[[255, 51, 0]]]


def test_an_oversized_image_is_refused_before_decoding(monkeypatch):
    content = encode(NOISE)
    monkeypatch.setattr(images, "MAX_PIXELS", NOISE.width * NOISE.height - 1)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("decoded"))
    with pytest.raises(UnreadableImage, match="million pixels"):
        decode(content)


@pytest.mark.parametrize(("min_side", "height"), [(None, 600), (150, 150), (151, 300), (999, 600)])
def test_draft_keeps_the_shorter_side(min_side, height):
    content = encode(Image.new("RGB", (800, 600)), "JPEG")
    assert decode(content, min_side=min_side).shape[0] == height


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (b"", "empty"),
        (b"<html>", "not an image"),
        (encode(NOISE, "EPS"), "not an image"),
        (encode(NOISE, "JPEG")[:-200], "truncated"),
        (encode(NOISE)[:-200], "truncated"),
        (png_claiming(10_001, 10_000), "100 million"),
        (png_claiming(60_000, 60_000), "100 million"),
    ],
    ids=range(7),
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_unreadable_content(content, reason):
    with pytest.raises(UnreadableImage, match=reason):
        decode(content)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sampled_from(FORMATS), st.integers(0, 300), st.binary(max_size=4))
@pytest.mark.filterwarnings("ignore")
def test_damage_gives_pixels_or_a_reason(kind, at, patch):
    content = encode(NOISE, kind)
    try:
        pixels = decode(content[:at] + patch + content[at + 2 :])
    except UnreadableImage as error:
        outcome = str(error)
    else:
        outcome = f"{pixels.shape[2]} channels of {pixels.dtype}"
    assert outcome.startswith(("3 channels of uint8", "not an image", "truncated", "larger than"))


def test_decoding_is_silent_and_imports_little(tmp_path):
    contents = [
        png_claiming(10_001, 10_000),
        encode(NOISE, "JPEG", exif=b"Exif\0\0II*\0\x08\0\0\0\x09\0"),
        encode(NOISE)[:-200],
    ]
    for index, content in enumerate(contents):
        (tmp_path / f"{index}.png").write_bytes(content)
    script = """
import contextlib, sys
from fedflock.data.images import *
for path in find_images(sys.argv[1:]):
    with contextlib.suppress(UnreadableImage):
        print(decode(read_bytes(path)).shape)
assert not {"torch", "cv2", "scipy", "pandas", "sklearn"} & set(sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True)
    assert (result.stdout.strip(), result.stderr) == (b"(24, 32, 3)", b"")


@pytest.mark.parametrize("function", [read_bytes, image_size])
def test_unreadable_files(tmp_path, monkeypatch, function):
    monkeypatch.setattr(images, "MAX_FILE_BYTES", 10)
    (tmp_path / "big").write_bytes(bytes(11))
    os.mkfifo(tmp_path / "pipe")
    reasons = {"gone": "no such", ".": "regular", "pipe": "regular", "big": "larger", "\0": "valid"}
    for name, reason in reasons.items():
        with pytest.raises(UnreadableImage, match=reason):
            function(str(tmp_path / name))


def test_find_images(tmp_path, monkeypatch):
    touch(tmp_path, "d/b.PNG", "d/a/z.jpg", "d/.a.jpg", "d/n.txt", "e/n.txt", "odd.dat")
    monkeypatch.chdir(tmp_path)
    assert find_images(["./odd.dat", "d"]) == ["./odd.dat", "d/a/z.jpg", "d/b.PNG"]
    for name, message in [("gone", "does not exist"), ("e", "holds no images")]:
        with pytest.raises(FedflockError, match=message):
            find_images([name])
