"""Arguments and options that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

DatasetPath = Annotated[Path, typer.Argument(help="A dataset: its folder, a zip or tar, or an annotation file.")]
DatasetName = Annotated[str, typer.Argument(help="A dataset named in datasets.yaml.")]
NewFolder = Annotated[Path, typer.Argument(help="A new or empty folder to write to.")]
Classes = Annotated[str | None, typer.Option(metavar="A,B", help="Class names in the order of their ids.")]
ImageSize = Annotated[str | None, typer.Option(metavar="WxH", help="Image size, for labels with no images.")]
Workers = Annotated[int | None, typer.Option(min=1, help="Processes to use.", show_default="every core")]
Recrawl = Annotated[
    bool, typer.Option("--recrawl", help="Read pages and playlists again, and fetch what they have gained.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use the workers of this Dask scheduler.")]
To = Annotated[str, typer.Option(metavar="FORMAT", help="yolo, coco, voc, csv, bbox-label-tool or folders.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the workspace's record.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON.")]


def print_written(*outputs: Path | None) -> None:
    written = " and ".join(str(output) for output in outputs if output)
    typer.echo(f"Wrote {written}" if written else "Nothing was written: add --csv FILE or --out FOLDER.")


def reading_options(classes: str | None, image_size: str | None) -> dict[str, Any]:
    """Return `--classes` and `--image-size` as the keywords of `gunset.read`."""
    size = re.fullmatch(r"\s*([1-9]\d*)\s*[xX×,]\s*([1-9]\d*)\s*", image_size or "")
    if image_size and not size:
        raise typer.BadParameter(f"write it as 1280x720, not {image_size!r}", param_hint="--image-size")
    return {
        "classes": [name.strip() for name in classes.split(",")] if classes else None,
        "image_size": (int(size[1]), int(size[2])) if size else None,
    }


def parse_pairs(pairs: list[str] | None, option: str) -> dict[str, str]:
    parts = [[side.strip() for side in pair.split("=", 1)] for pair in pairs or ()]
    for sides in parts:
        if len(sides) < 2 or not all(sides):
            raise typer.BadParameter(f"write it as a=b, not {'='.join(sides)!r}", param_hint=option)
    return dict(parts)


def parse_names(texts: list[str] | None, option: str) -> dict[str, str]:
    """Return pairs of class names, of which one text can hold several, with commas between."""
    return parse_pairs([pair for text in texts or () for pair in text.split(",")], option)
