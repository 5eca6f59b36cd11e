"""Score `gunset dedup` on photographs that were rotated in a black frame, as guns-knives-yolo's `kp` images were.

    python benchmarks/rotations.py FOLDER [--glob 'armas*'] [--families 150] [--seed 0]

Each photograph gives seven versions. Names say nothing, and photographs that are related to each other are left out.
"""

import argparse
import random
import tempfile
from pathlib import Path, PurePath

import pandas as pd
from PIL import Image

import gunset

SIDE_PX = 300


def make_families(photographs, out, seed):
    """Return the family of each file that is written."""
    rng, families = random.Random(seed), {}
    for family, path in enumerate(photographs):
        image = Image.open(path).convert("RGB")
        if image.width == image.height:  # It was squashed, so it gets one of the proportions of cameras again.
            image = image.resize((round(image.width * rng.choice([0.75, 1, 1, 4 / 3, 1.5, 16 / 9])), image.height))
        frame = Image.new("RGB", [round(side * 1.8) for side in image.size])
        frame.paste(image, [(outer - inner) // 2 for outer, inner in zip(frame.size, image.size, strict=True)])
        resampling = rng.choice([Image.Resampling.NEAREST, Image.Resampling.BILINEAR])
        for degrees in range(45, 360, 45):
            families[name := f"{rng.getrandbits(64):016x}.jpg"] = family
            turned = frame.rotate(degrees, resampling)
            turned.resize((SIDE_PX, SIDE_PX), rng.choice([resampling, Image.Resampling.BOX])).save(
                out / name, quality=75
            )
    return families


def score(table, families, column):
    """Recall is the share of versions that are in the set of their family's first. Precision counts pairs."""
    table = table.assign(family=table["file"].map(families))
    sets = table.groupby("family")[column]
    recall = ((table[column] == sets.transform("first")).sum() - sets.ngroups) / (len(table) - sets.ngroups)
    right, found = ((sizes * (sizes - 1)).sum() for sizes in map(table.value_counts, ([column, "family"], column)))
    return recall, right / found


def choose_unrelated(folder, glob, count, seed):
    dataset = gunset.read(folder)
    dataset = dataset.select([PurePath(file).match(glob) for file in dataset.images["file"]])
    files = gunset.dedup(dataset).table.drop_duplicates("group", keep=False)["file"]
    return pd.Series(dataset.images["path"].to_numpy(), dataset.images["file"])[files].sample(count, random_state=seed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--glob", default="*")
    parser.add_argument("--families", type=int, default=150)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        chosen = choose_unrelated(options.folder, options.glob, options.families, options.seed)
        families = make_families(chosen, Path(scratch), options.seed)
        table = gunset.dedup(scratch).table
    for column in ("cluster", "group"):
        print("{}: recall {:.3f}, precision {:.3f}".format(column, *score(table, families, column)))
