"""Give gunset's readers mutated files: python -m tests.faults.fuzzer --seconds 300

Each input must give a sound result or a GunsetError, within the limits below.
"""

import argparse
import faulthandler
import itertools
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import psutil

import gunset
from gunset.annotation.tasks import Task, read_answer, read_export
from gunset.baselines.ensemble.detector import load_ensemble
from gunset.baselines.inference.results_file import read_results
from gunset.core.dataset import CORNERS
from gunset.core.executor import using_workers
from gunset.core.images import load_image
from gunset.crawlers.lists import read_image_list, read_video_list
from gunset.experiments.protocols.definition import load_protocol
from gunset.formats.writing import FORMATS, write
from gunset.release.data import read_release
from gunset.workspace.config import ConfigFile
from gunset.workspace.project import Project
from tests.faults import samples
from tests.faults.mutations import as_tar, as_zip, mutate_files

CPU_SECONDS, MORE_BYTES = 3, 1024**3
ARCHIVES = {".zip": as_zip, ".tar": as_tar}


class TooSlow(BaseException):
    pass


def check_dataset(dataset):
    images, boxes = dataset.images, dataset.boxes
    assert images["file"].is_unique
    assert set(boxes["label"]) <= set(dataset.classes)
    corners = boxes[CORNERS].to_numpy()
    sizes = images.set_index("file").loc[boxes["file"], ["width", "height"]].to_numpy()
    assert ((corners[:, :2] >= 0) & (corners[:, :2] < corners[:, 2:]) & (corners[:, 2:] <= sizes)).all(), corners
    "".join([*images["file"], *dataset.classes, *itertools.chain(*dataset.findings)]).encode()  # It can be stored.


def read_dataset(folder, rng):
    labels = sorted(path for path in folder.rglob("*") if path.suffix in (".json", ".xml", ".csv", ".yaml", *ARCHIVES))
    path = rng.choice(labels) if labels and (labels[0].suffix in ARCHIVES or rng.random() < 0.2) else folder
    options = rng.choice([{}] * 6 + [{"classes": ["a", "b"]}, {"image_size": (40, 30)}])
    check_dataset(dataset := gunset.read(path, **options))
    if rng.random() < 0.1:
        write(dataset, folder.with_name("out"), rng.choice(list(FORMATS)))


def read_picture(folder, rng):
    write(dataset := gunset.read(folder), folder.with_name("out"), "yolo")
    for image in dataset.images.itertuples():
        assert load_image(image.path).shape == (image.height, image.width, 3)


def read_predictions(folder, rng):
    dataset = scored_dataset(folder.parent.parent)
    categories, first = rng.choice([({"1": "gun", "2": "person"}, None), ({}, None), ({}, 1)])
    path = folder / "results.json" if (folder / "results.json").exists() else folder
    found = read_results(path, dataset, dataset.is_usable, categories, first).boxes["clean"]
    assert np.isfinite(found[[*CORNERS, "score"]].to_numpy()).all()
    assert set(found["file"]) <= set(dataset.images["file"])


def read_a_release(folder, rng):
    if rng.random() < 0.3:
        gunset.verify(folder)
    else:
        check_dataset(read_release(folder))
        gunset.diff(folder, folder)


def read_config(folder, rng):
    if (folder / "datasets.yaml").exists():
        file = ConfigFile(folder / "datasets.yaml")
        for name in file.config.datasets:
            "".join([name, *(source.name for source in Project(name, file, None).sources)]).encode()


def read_lists(folder, rng):
    for path in filter(Path.is_file, sorted(folder.iterdir())):
        rng.choice([read_image_list, read_video_list])(path)


def read_answers(folder, rng):
    for path in filter(Path.is_file, folder.iterdir()):
        for annotation in (each for task in read_export(path.read_bytes(), path.name) for each in task.annotations):
            answer = read_answer(annotation, "a", Task("0", "", 40, 30, [], "", 1), {"gun": "gun"}.__getitem__)
            assert all(0 <= box.x1 < box.x2 <= 40 and 0 <= box.y1 < box.y2 <= 30 for box in answer.regions)


@cache
def scored_dataset(scratch):
    return gunset.read(save(scratch / "scored", samples.DATASETS["coco"]))


def targets():
    """Return each target's reader and the samples that it starts from."""
    return {name: (read_dataset, [files]) for name, files in samples.DATASETS.items()} | {
        "zip": (read_dataset, list(samples.DATASETS.values())),
        "tar": (read_dataset, list(samples.DATASETS.values())),
        "picture": (read_picture, samples.IMAGES),
        "results": (read_predictions, [samples.PREDICTIONS, samples.PREDICTION_FOLDER]),
        "release": (read_a_release, [samples.release()]),
        "datasets.yaml": (read_config, samples.CONFIGS),
        "protocol": (lambda folder, rng: load_protocol("protocol.yaml", folder), samples.PROTOCOLS),
        "ensemble": (lambda folder, rng: list(map(load_ensemble, folder.glob("*.yaml"))), [samples.ENSEMBLE]),
        "lists": (read_lists, [samples.LISTS]),
        "answers": (read_answers, [samples.ANSWERS]),
    }


def save(folder, files):
    folder.mkdir(parents=True)
    for name, content in files.items():
        with suppress(OSError):  # A renamed file can take the place of a folder.
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content)
    return folder


def try_input(reader, folder, rng):
    """Return 'read' or 'refused'. Anything else that it raises is a fault."""
    signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
    faulthandler.dump_traceback_later(20 * CPU_SECONDS, exit=True)  # Native code does not heed the signal.
    try:
        reader(folder, rng)
        return "read"
    except gunset.GunsetError:
        return "refused"
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        faulthandler.cancel_dump_traceback_later()


def fuzz(chosen, seeds, seconds, scratch):
    """Return the count of each outcome. The first input of each fault is kept, and so is one that kills the process."""
    counts, seen, deadline = Counter(), set(), time.monotonic() + seconds
    for seed in itertools.takewhile(lambda _: time.monotonic() < deadline, seeds):
        for name, (reader, starts) in chosen.items():
            rng = random.Random(f"{name} {seed}")
            files = mutate_files(rng.choice(starts), rng)
            if pack := ARCHIVES.get(f".{name}"):
                files = {f"set.{name}": pack(rng.choice(starts), rng)}
            place = scratch / f"{name}-{seed}"
            try:
                counts[try_input(reader, save(place / "input", files), rng)] += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # A panic in Rust is no Exception.
                counts["failed"] += 1
                ours = [
                    f for f in traceback.extract_tb(error.__traceback__) if f.filename.startswith(gunset.__path__[0])
                ]
                where = f"{ours[-1].filename}:{ours[-1].lineno}" if ours else f"the check of {name}"
                if (type(error), where) not in seen:
                    seen.add((type(error), where))
                    print(f"{place}: {error!r:.150} at {where}", flush=True)
                    continue
            shutil.rmtree(place)
    return counts


def main():
    everything = targets()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--inputs", type=int, default=10**9, help="the most for each target")
    parser.add_argument("--seed", type=int, default=0, help="the first input's")
    parser.add_argument("--target", choices=everything, action="append")
    options, scratch = parser.parse_args(), Path(tempfile.mkdtemp(prefix="fuzz-"))

    def too_slow(*_):
        raise TooSlow

    signal.signal(signal.SIGPROF, too_slow)
    warnings.simplefilter("error", RuntimeWarning)
    scored_dataset(scratch)
    cap = psutil.Process().memory_info().vms + MORE_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    chosen = {name: everything[name] for name in options.target or everything}
    with using_workers(1):
        counts = fuzz(chosen, range(options.seed, options.seed + options.inputs), options.seconds, scratch)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("read", "refused", "failed")))
    sys.exit(1) if counts["failed"] else shutil.rmtree(scratch)


if __name__ == "__main__":
    main()
