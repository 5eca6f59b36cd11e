import re

import numpy as np
import pytest
from PIL import Image, ImageOps

import gunset
from tests.support import save_image, write_files

CUES = {
    "image size": lambda image: image.resize((120, 160)),
    "padding": lambda image: ImageOps.pad(image.resize((160, 80)), image.size),
    "greyness": ImageOps.grayscale,
    "the background": lambda image: Image.blend(image, Image.new("RGB", image.size, "navy"), 0.6),
    None: lambda image: image,
}


def make(folder, give_away, box_of):
    """Eighty images in which every other one holds a knife, and is changed by `give_away`."""
    for seed in range(80):
        split = "test" if seed >= 40 else "train"
        path = save_image(folder / f"{split}/images/{seed}.jpg", seed=seed)
        if seed % 2:
            give_away(Image.open(path)).save(path)
        write_files(folder, {f"{split}/labels/{seed}.txt": f"{seed % 2} {box_of(seed)}", "classes.txt": "gun\nknife"})
    return gunset.read(folder)


def anywhere(seed):
    return "{:.2f} {:.2f} .12 .12".format(*np.random.default_rng(seed).uniform(0.1, 0.9, 2))


def shortcuts(dataset):
    return [finding.message for finding in gunset.audit(dataset).findings if finding.kind == "shortcut"]


@pytest.mark.parametrize("cue", CUES)
def test_a_cue_that_gives_the_class_away_is_named(tmp_path, cue):
    found = shortcuts(make(tmp_path, CUES[cue], anywhere))

    assert any(message.startswith(f"From {cue} alone, the class") for message in found) if cue else found == []


def test_a_cue_that_gives_the_source_away_is_named(tmp_path):
    dataset = make(tmp_path, ImageOps.grayscale, anywhere)
    dataset.images["source"] = ["cctv" if int(name) % 2 else "web" for name in dataset.images["source_id"]]

    assert any(message.startswith("From greyness alone, the source") for message in shortcuts(dataset))


def test_the_fixed_box_scores_what_evaluate_gives_it(tmp_path):
    dataset = make(tmp_path, CUES[None], lambda seed: anywhere(seed) if seed % 2 else ".5 .5 .5 .5")
    fixed = dataset.where("split:test").images[["file"]].assign(label="gun", x1=40, y1=30, x2=120, y2=90, score=1.0)

    (message,) = shortcuts(dataset)

    expected = gunset.evaluate(dataset, predictions=fixed)["conditions"]["clean"]["classes"]["gun"]["ap50"]
    assert float(re.search(r"AP50 (\S+) for gun on test", message)[1]) == pytest.approx(expected, abs=0.006)
    assert "25% to 75% across" in message
