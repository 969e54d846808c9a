"""Encoded files against Pillow, through a server."""

import io
import resource

import numpy as np
import pytest
from PIL import Image

import augd
import compare_with_pillow
from compare_with_pillow import decode, pillow_pixels

ORIENTATION = 0x112
FILES = [
    *(("JPEG", mode, {}) for mode in ("L", "RGB", "CMYK")),
    *(("JPEG", "RGB", {"subsampling": sampling, "progressive": True}) for sampling in range(3)),
    ("JPEG", "RGB", {"keep_rgb": True, "restart_marker_rows": 1}),
    *(("PNG", mode, {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
    ("PNG", "P", {"transparency": 3}),
    ("PNG", "L", {"transparency": 128}),
    *(("WEBP", mode, {"lossless": lossless}) for mode in ("RGB", "RGBA") for lossless in (False, True)),
]


def picture(mode):
    coarse = np.random.default_rng(1).integers(256, size=(60, 90, 4), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((181, 123), Image.Resampling.BICUBIC)
    return image.convert(mode) if "A" in mode else image.convert("RGB").convert(mode)


def encode(image, kind, **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def turned(orientation):
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


@pytest.mark.parametrize(("kind", "mode", "options"), FILES)
@pytest.mark.parametrize(("channels", "pillow_mode"), [("rgb", "RGB"), ("grey", "L"), ("rgba", "RGBA")])
def test_pixels_are_pillows(client, kind, mode, options, channels, pillow_mode):
    data = encode(picture(mode), kind, **options)
    expected = pillow_pixels(io.BytesIO(data), pillow_mode)
    np.testing.assert_allclose(
        decode(client, data, decode=channels), expected.astype(int), atol=kind == "JPEG"
    )


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(9))
def test_orientation_is_applied(client, kind, orientation):
    data = encode(picture("RGB"), kind, exif=turned(orientation))
    np.testing.assert_allclose(
        decode(client, data), pillow_pixels(io.BytesIO(data)).astype(int), atol=kind == "JPEG"
    )


def test_a_turned_file_with_targets_needs_a_choice(client):
    data, boxes = encode(picture("RGB"), "JPEG", exif=turned(6)), [np.array([[1, 1, 9, 9]], np.float32)]
    with pytest.raises(augd.SampleError, match="exif"):
        decode(client, data, boxes=boxes)
    assert decode(client, data, boxes=boxes, exif="apply").shape == (181, 123, 3)
    assert decode(client, data, boxes=boxes, exif="ignore").shape == (123, 181, 3)


def test_sixteen_bits_are_scaled(client):
    values = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    image = client.augment([encode(Image.fromarray(values), "PNG")], []).images[0]
    np.testing.assert_allclose(image, np.broadcast_to(values / 65535, (3, 256, 256)), atol=1e-6)


def test_a_palette_mask_gives_its_indices(client):
    mask = picture("P")
    result = client.augment([encode(picture("RGB"), "JPEG")], [], masks=[encode(mask, "PNG")])
    np.testing.assert_array_equal(np.squeeze(result.masks[0]), mask)


def test_bad_files_fail_alone_by_index_and_name_under_a_memory_cap(tmp_path):
    good = encode(picture("RGB"), "JPEG")
    progressive = encode(picture("L"), "JPEG", progressive=True)
    size_at = progressive.index(b"\xff\xc2") + 5
    scan = b"\xff\xda\x00\x08\x01\x01\x00\x01\x3f\x00"
    frames = {"save_all": True, "append_images": [picture("L").convert("RGB")]}
    files = {
        "a PNG.JPEG": (encode(picture("RGB"), "PNG"), None),
        "cut.jpg": (good[:-100], "truncated"),
        "empty.jpg": (b"", "empty"),
        "huge.jpg": (progressive[:size_at] + b"\xf0\x00\xf0\x00" + progressive[size_at + 4 :], "limit"),
        "hollow.jpg": (
            progressive[:size_at] + b"\x3f\x00\x3f\x00" + progressive[size_at + 4 :],
            "cannot hold",
        ),
        "scans.jpg": (progressive[:-2] + scan * 100_000 + b"\xff\xd9", "scans"),
        "moving.webp": (encode(picture("RGB"), "WEBP", **frames), "animated"),
        "good.jpg": (good, None),
    }
    for name, (data, _) in files.items():
        (tmp_path / name).write_bytes(data)
    crop = {"op": "crop", "top": 0, "left": 0, "height": 8, "width": 8}
    with augd.serve("--engine", "cpu", "--threads", "2") as server, augd.connect(server.address) as client:
        resource.prlimit(server.pid, resource.RLIMIT_DATA, (256 << 20, 256 << 20))
        result = client.augment([tmp_path / name for name in files], [crop], on_error="skip")
    assert list(result.indices) == [0, 7]
    for index, (name, (_, words)) in enumerate(files.items()):
        assert words is None or (
            name in result.errors[index] and words in result.errors[index].split(name)[1]
        )


def test_the_second_epoch_hits_the_cache():
    files = [encode(picture("RGB"), "JPEG", quality=quality) for quality in range(50, 60)]
    with augd.serve("--engine", "cpu") as server, augd.connect(server.address) as client:
        first, second = (client.augment(files, "basic", seeds=range(10)).images for _ in range(2))
        assert client.stats()["cache_hits"] == 10
    np.testing.assert_array_equal(first, second)


def test_the_folder_check_reports_refusals(tmp_path, capsys):
    picture("RGB").save(tmp_path / "good.png")
    (tmp_path / "empty.jpg").touch()
    assert compare_with_pillow.main(tmp_path) == 0
    assert capsys.readouterr().out.endswith("1 refused, 1 identical\n")
