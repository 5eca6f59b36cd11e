"""Small datasets on disk."""

from gunset.core.checksums import file_sha256
from tests.support import save_image

BOX = [40, 30, 80, 60]  # x, y, width and height of every box.


def yolo_folder(folder, counts, names=("gun", "knife"), first_seed=0):
    """Write unrelated 160×120 images named 0000, 0001 …, each with one box, of each class in turn."""
    splits = [split for split, count in counts.items() for _ in range(count)]
    for number, split in enumerate(splits):
        save_image(folder / f"images/{split}/{number:04}.jpg", seed=first_seed + number)
        (folder / f"labels/{split}").mkdir(parents=True, exist_ok=True)
        (folder / f"labels/{split}/{number:04}.txt").write_text(f"{number % len(names)} 0.5 0.5 0.5 0.5\n")
    (folder / "classes.txt").write_text("\n".join(names), encoding="utf-8")
    return folder


def contents(folder):
    return {path: file_sha256(path) for path in folder.rglob("*") if path.is_file()}
