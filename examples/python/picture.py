"""What the examples share: their command line, and a PNG writer that needs no library."""

import argparse
import struct
import zlib

import numpy as np


def options(name, description, **defaults):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("output", nargs="?", default=f"{name}.png")
    for flag, default in defaults.items():
        parser.add_argument(f"--{flag}", type=int, default=default, help=f"default: {default}")
    return parser.parse_args()


def save(path, image):
    """Writes rows of red, green and blue, each from 0 to 1."""
    height, width, _ = image.shape
    rows = (np.clip(image, 0, 1) * 255).round().astype(np.uint8).reshape(height, -1)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0),
        b"IDAT": zlib.compress(np.pad(rows, ((0, 0), (1, 0))).tobytes()),
        b"IEND": b"",
    }
    with open(path, "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        for tag, data in chunks.items():
            file.write(struct.pack(">I", len(data)) + tag + data)
            file.write(struct.pack(">I", zlib.crc32(tag + data)))
    print(f"wrote {path}")
