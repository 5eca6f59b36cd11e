"""`gunset evaluate`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import gunset
from gunset.cli.options import (
    AsJson,
    Classes,
    DatasetPath,
    ImageSize,
    Scheduler,
    Workers,
    parse_names,
    reading_options,
)
from gunset.cli.scores import Conditions, Device, ReferencePx, Rename, Suite, UseCache, print_scores


def evaluate(
    path: DatasetPath,
    model: Annotated[list[Path] | None, typer.Option(help="A detector. Repeat it to fuse several.")] = None,
    predictions: Annotated[list[Path] | None, typer.Option(help="A COCO results file. It can be repeated.")] = None,
    fusion: Annotated[
        Literal["wbf", "nms", "soft-nms", "nmw", "none"], typer.Option(help="How several models are fused.")
    ] = "wbf",
    split: Annotated[str | None, typer.Option(help="The split to score.", show_default="test, else val")] = None,
    robustness: Annotated[bool, typer.Option("--robustness", help="Score under the paper's 17 conditions.")] = False,
    suite: Suite = None,
    condition: Conditions = None,
    reference_px: ReferencePx = None,
    rename: Rename = None,
    first_class_id: Annotated[
        int | None, typer.Option(min=0, help="The category id of the first class in a predictions file.")
    ] = None,
    trained_on: Annotated[
        Path | None, typer.Option(help="The dataset that the models learnt from, if another.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Write an HTML report here.")] = None,
    tables: Annotated[Path | None, typer.Option(help="Write CSV, Markdown and LaTeX tables to this folder.")] = None,
    as_json: AsJson = False,
    device: Device = None,
    plain: Annotated[bool, typer.Option("--plain", help="Run in PyTorch and float32, which is slower.")] = False,
    cache: UseCache = True,
    classes: Classes = None,
    image_size: ImageSize = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
) -> None:
    """Score detectors, and say how sure each score is."""
    if not model and not predictions:
        raise typer.BadParameter("name weights with --model, or a COCO results file with --predictions")
    result = gunset.evaluate(
        path,
        model=model,
        predictions=predictions,
        fusion=fusion,
        split=split,
        robustness=robustness,
        suite=suite,
        condition=condition or (),
        reference_px=reference_px,
        rename=parse_names(rename, "--rename"),
        first_class_id=first_class_id,
        trained_on=trained_on,
        out=out,
        tables=tables,
        device=device,
        plain=plain,
        cache=cache,
        workers=workers,
        scheduler=scheduler,
        **reading_options(classes, image_size),
    )
    print_scores(result, as_json, [output for output in (out, tables) if output])
