"""Small images and audio files that decode to huge ones. None is ever held here at its full size."""

import io
import struct
import zlib

import numpy as np
import PIL.Image
import soundfile


def _chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, before=b"", after=b"", has_pixels=True):
    """Black, at a bit for each pixel."""
    rows = zlib.compress(bytes((1 + (width + 7) // 8) * height) if has_pixels else b"")
    head = _chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 1, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + before + _chunk(b"IDAT", rows) + after + _chunk(b"IEND", b"")


def comments(mebibytes):
    text = zlib.compress(b"a" * ((1 << 20) - 1))
    return b"".join(_chunk(b"zTXt", b"k%d\0\0%b" % (at, text)) for at in range(mebibytes))


def saved(kind, size=(16, 16), **options):
    PIL.Image.new("RGB", size).save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def _with(data, at, form, *values):
    return data[:at] + struct.pack(form, *values) + data[at + struct.calcsize(form) :]


def claiming(kind, side):
    """A small image whose header says that it is a square of that side."""
    data = saved(kind, lossless=True)
    if kind == "JPEG":
        return _with(data, data.index(b"\xff\xc0") + 5, ">HH", side, side)
    if kind == "WEBP":
        return _with(data, 21, "<I", (side - 1) | (side - 1) << 14)
    if kind == "TIFF":
        return _with(_with(data, 18, "<I", side), 30, "<I", side)
    return _with(data, 6, "<HH", side, side) if kind == "GIF" else _with(data, 18, "<II", side, side)


def tiff_with_a_tile_of(side):
    """Sixteen pixels square, but the decoder takes room for a whole tile."""
    data = zlib.compress(bytes(1000))
    tags = {256: 16, 257: 16, 258: 8, 259: 8, 262: 1, 277: 1, 322: side, 323: side, 324: 134, 325: len(data)}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4) + data


def silence(frames, rate, channels=1, kind="FLAC"):
    block = np.zeros((1 << 16, channels), "int16")
    with soundfile.SoundFile(file := io.BytesIO(), "w", rate, channels, format=kind) as audio:
        for start in range(0, frames, len(block)):
            audio.write(block[: frames - start])
    return file.getvalue()


def flac_claiming(frames, rate, channels=1):
    """A second long. An encoder that writes to a pipe claims 0, for not knowing."""
    data = silence(rate, rate, channels)
    return _with(data, 18, ">Q", int.from_bytes(data[18:26]) >> 36 << 36 | frames)
