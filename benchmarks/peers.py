"""How each job is done without gunset. Each peer does its imports, yields, and then does the work.

It runs in a folder of its own, beside `data`. See commands.py.
"""

import json
import shutil
import sys
import time
from pathlib import Path

DATA, VIDEO, WEIGHTS = Path("../data").resolve(), "../video.mp4", "../cli/run/weights.pt"
FRAME_STEP = 60
TRAINING = {"imgsz": 224, "epochs": 1, "batch": 32}


def _images():
    return sorted((DATA / "images").iterdir())


def _load(supervision):
    return supervision.DetectionDataset.from_yolo(*(str(DATA / name) for name in ("images", "labels", "data.yaml")))


def _export(dataset, out):
    dataset.as_yolo(f"{out}/images", f"{out}/labels", f"{out}/data.yaml")


def _ultralytics():
    import os

    os.environ.update(YOLO_CONFIG_DIR=os.getcwd(), YOLO_OFFLINE="1", YOLO_AUTOINSTALL="0")
    Path("Ultralytics").mkdir(exist_ok=True)
    Path("Ultralytics/Arial.ttf").touch()
    import ultralytics

    ultralytics.settings.update(sync=False)
    return ultralytics.YOLO


def supervision_read():
    import supervision

    yield
    _load(supervision)


def supervision_export():
    import supervision

    yield
    _export(_load(supervision), "export")


def supervision_release():
    """Images, and labels as YOLO and COCO. It makes no checks, checksums, card or report."""
    import supervision

    yield
    _export(dataset := _load(supervision), "release")
    dataset.as_coco(annotations_path="release/coco.json")


def cleanvision():
    from cleanvision import Imagelab

    yield
    Imagelab(str(DATA / "images")).find_issues()


def cleanvision_duplicates():
    """Equal hashes only: it finds no crop or mirror image."""
    from cleanvision import Imagelab

    yield
    Imagelab(str(DATA / "images")).find_issues({"near_duplicates": {}, "exact_duplicates": {}})


def cleanvision_and_supervision():
    import supervision
    from cleanvision import Imagelab

    yield
    Imagelab(str(DATA / "images")).find_issues()
    for number, part in enumerate(_load(supervision).split(0.8)):
        _export(part, f"part{number}")


def orb_search():
    """Keypoints in a faiss index, which finds crops and mirror images too."""
    import runpy

    import cv2  # noqa: F401
    import faiss  # noqa: F401
    from timing import SHARED

    yield
    sys.argv[1:] = [str(DATA / "images"), "copies.csv"]
    runpy.run_path(str(SHARED / "tools/copies_sketch.py"), run_name="__main__")


def opencv_blur():
    import cv2

    yield
    shutil.copytree(DATA / "labels", "blurred/labels")
    for path in _images():
        picture = cv2.imread(str(path))
        scale = 416 / max(picture.shape)
        cv2.imwrite(
            f"blurred/{path.stem}.png", cv2.GaussianBlur(cv2.resize(picture, None, fx=scale, fy=scale), (9, 9), 0)
        )


def opencv_frames():
    import cv2

    yield
    capture, number = cv2.VideoCapture(VIDEO), 0
    while (frame := capture.read()[1]) is not None:
        if number % FRAME_STEP == 0:
            cv2.imwrite(f"frame{number}.jpg", frame)
        number += 1


def scrapy_images():
    import scrapy
    from scrapy.crawler import AsyncCrawlerProcess

    class Gallery(scrapy.Spider):
        name, start_urls = "gallery", (Path("../address").read_text(),)

        def parse(self, response):
            yield {"image_urls": [response.urljoin(url) for url in response.css("img::attr(src)").getall()]}
            yield from response.follow_all(css="a")

    yield
    settings = {"ITEM_PIPELINES": {"scrapy.pipelines.images.ImagesPipeline": 1}, "IMAGES_STORE": "crawled"}
    settings |= {"LOG_LEVEL": "ERROR", "TELNETCONSOLE_ENABLED": False, "REMOTE_CONTROL_ENABLED": False}
    process = AsyncCrawlerProcess(settings)
    process.crawl(Gallery)
    process.start()
    assert len(list(Path("crawled/full").iterdir())) == len(_images())
    shutil.move("crawled", f"crawled-{time.time_ns()}")  # Or the next run would find them there.


def sha256_loop():
    import hashlib

    yield
    for path in Path("../cli/release").rglob("*.*"):
        hashlib.sha256(path.read_bytes()).hexdigest()


def supervision_diff():
    import supervision

    yield
    first, second = _load(supervision), _load(supervision)
    changed = [
        name
        for name, boxes in first.annotations.items()
        if boxes != second.annotations[name] or Path(name).read_bytes() != Path(name).read_bytes()
    ]
    assert not changed


def ultralytics_train():
    """Training, then scores on test, at the split that gunset made."""
    yolo = _ultralytics()
    yield
    model = yolo("yolov8n.yaml")
    model.train(data="../cli/split/data.yaml", project=str(Path.cwd()), plots=False, amp=False, **TRAINING)
    model.val(split="test", plots=False)


def ultralytics_val():
    yolo = _ultralytics()
    yield
    yolo(WEIGHTS).val(data=str(DATA / "data.yaml"), project=str(Path.cwd()), plots=False)


def ultralytics_predict():
    yolo = _ultralytics()
    yield
    for _ in yolo(WEIGHTS).predict(DATA / "images", project=Path.cwd(), save=True, stream=True, verbose=False):
        pass


def twin(name, arguments, options):
    import gunset

    function = getattr(gunset, name)
    yield
    function(*arguments, **options)


if __name__ == "__main__":
    steps = globals()[sys.argv[1]](*map(json.loads, sys.argv[2:]))
    next(steps)
    start = time.perf_counter()
    next(steps, None)
    print(f"\n{time.perf_counter() - start}")
