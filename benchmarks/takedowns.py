"""How many edited copies a tombstone catches, and how many the comparison of pixels that guards private images does.

python benchmarks/takedowns.py PHOTOGRAPHS [--skip N]

A hundred of the photographs, which must be mutually unrelated, are edited. The rest count false alarms.
"""

import argparse
import tempfile
from pathlib import Path

from PIL import Image, ImageDraw, ImageOps

from gunset.core.cache import temporary_cache
from gunset.core.checksums import file_sha256
from gunset.curation.duplicates.lookup import find_relatives
from gunset.curation.duplicates.traces import match_traces, take_trace

WANTED = 100


def watermarked(image, places):
    layer = Image.new("RGBA", image.size)
    for x, y in places:
        at = x * image.width, y * image.height
        ImageDraw.Draw(layer).text(at, "stock photo", (255, 255, 255, 150), font_size=image.width // 12)
    return Image.alpha_composite(image.convert("RGBA"), layer).convert("RGB")


def cropped(image, *shares):
    return image.crop([round(share * side) for share, side in zip(shares, image.size * 2, strict=True)])


EDITS = {
    "halved": lambda image: image.reduce(2),
    "padded": lambda image: ImageOps.pad(image, (640, 640)),
    "mirrored": ImageOps.mirror,
    "turned 90°": lambda image: image.rotate(90, expand=True),
    "turned 15°": lambda image: image.rotate(15, Image.Resampling.BILINEAR, expand=True),
    "cropped to 90%": lambda image: cropped(image, 0.05, 0.05, 1, 1),
    "cropped to 49%": lambda image: cropped(image, 0.15, 0.15, 0.85, 0.85),
    "one watermark": lambda image: watermarked(image, [(0.3, 0.5)]),
    "eight watermarks": lambda image: watermarked(image, [(x / 2, y / 4) for x in range(2) for y in range(4)]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photographs", type=Path)
    parser.add_argument("--skip", type=int, default=0, help="Edit the hundred that follow this many.")
    arguments = parser.parse_args()
    photographs = sorted(arguments.photographs.glob("*.jpg"))
    chosen = photographs[arguments.skip :][:WANTED]
    with tempfile.TemporaryDirectory() as scratch, temporary_cache() as cache:
        sets = {"unrelated": [path for path in photographs if path not in chosen]}
        for name, edit in EDITS.items():
            sets[name] = [Path(scratch, f"{name} {path.name}") for path in chosen]
            for path, copy in zip(chosen, sets[name], strict=True):
                edit(Image.open(path).convert("RGB")).save(copy)
        wanted = {file_sha256(path): str(path) for path in chosen}
        traces = {sha256: take_trace(path) for sha256, path in wanted.items()}
        print("| Images | Of | Found by tombstones | Found by pixels |")
        for name, paths in sets.items():
            images = {file_sha256(path): str(path) for path in paths}
            by_pixels = {image for image, _ in find_relatives(images, wanted, cache)}
            print(f"| {name} | {len(images)} | {len(match_traces(images, traces, cache))} | {len(by_pixels)} |")
