"""Making a whole dataset of a release that holds links."""

import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from gunset.core.boxes import is_same_shape
from gunset.core.checksums import digest, file_sha256
from gunset.core.dataset import Dataset
from gunset.core.errors import GunsetError
from gunset.core.executor import map_items, using_workers
from gunset.core.files import PathLike, new_folder, require_new_folder, require_outside, user_path
from gunset.core.findings import Finding
from gunset.core.images import Header, header_or_reason
from gunset.core.results import Part
from gunset.core.tables import write_csv, write_findings
from gunset.crawlers.addresses import is_web_address
from gunset.crawlers.links import fetch_links
from gunset.crawlers.settings import DownloadSettings
from gunset.crawlers.video.rules import SAME_MOMENT_S
from gunset.formats import provenance
from gunset.release.data import read_release, write_images_and_labels
from gunset.release.detail import matches_detail
from gunset.splits.divergence import compare_parts

_FOUND = ("checksum", "fingerprint", "resized")


class Rebuilt(NamedTuple):
    """`checks` has a finding for each image of the release; `before` and `after` compare the splits."""

    checks: list[Finding]
    before: list[Part]
    after: list[Part]


def rebuild(
    release: PathLike,
    out: PathLike,
    *,
    contact: str | None = None,
    private_hosts: Sequence[str] | None = None,
    delay_seconds: float | None = None,
    workers: int | None = None,
) -> Rebuilt:
    """Fetch a release's linked images, check every image, and write those that are right into `out`."""
    release, out = user_path(release), user_path(out).resolve()
    settings = DownloadSettings.from_options(private_hosts=private_hosts, delay_seconds=delay_seconds)
    require_outside(out, release)
    require_new_folder(out)
    listed = read_release(release)
    # Downloads wait beside `out`, so that a stopped run resumes and `out` is never half a dataset.
    downloads = out.with_name(f".{digest(out.name)[:12]}.downloads")
    with using_workers(workers):
        candidates, reasons = _fetch(listed, downloads, settings, contact)
        tasks = list(zip(listed.images.to_dict("records"), candidates, strict=True))
        verdicts = pd.DataFrame(
            map_items(_check, tasks, "Checking images"), columns=["kind", "path", "width", "height"]
        )
        checks = [
            Finding(kind, image["file"], _explain(kind, image, width, height, reasons))
            for (image, _), (kind, _, width, height) in zip(tasks, verdicts.itertuples(index=False), strict=True)
        ]
        if not verdicts["kind"].isin(_FOUND).any():
            raise GunsetError(
                f"No image of {release} could be had" + (f"; {checks[0].file}: {checks[0].message}." if checks else ".")
            )
        found = (
            listed.resized(verdicts[["width", "height"]].to_numpy())
            .assign(path=verdicts["path"])
            .select(verdicts["kind"].isin(_FOUND))
        )
        with new_folder(out) as folder:
            placed = write_images_and_labels(found, folder)
            write_csv(placed.images[["file", "split", *provenance.COLUMNS]], folder / "manifest.csv")
            write_findings(checks, folder / "findings.csv")
    shutil.rmtree(downloads, ignore_errors=True)
    return Rebuilt(checks, compare_parts(listed), compare_parts(found))


def _fetch(
    listed: Dataset, folder: Path, settings: DownloadSettings, contact: str | None
) -> tuple[list[list[str]], dict[str, str]]:
    """Return the files that each image might be, and why each failed address failed."""
    images = listed.images
    wanted = images[images["path"].isna() & images["url"].map(is_web_address).astype(bool)]
    frames = wanted.dropna(subset="time").groupby("url")["time"].agg(list).to_dict()
    outcome = fetch_links(wanted["url"][wanted["time"].isna()].unique().tolist(), frames, folder, settings, contact)
    if outcome.stopped:
        raise GunsetError(outcome.stopped)
    fetched = defaultdict(list)
    for row in outcome.images:
        fetched[row["url"]].append((row.get("time"), str(folder / row["file"])))
    candidates = [
        [path] if path else _nearest(fetched[url], time)
        for path, url, time in images[["path", "url", "time"]].itertuples(index=False)
    ]
    return candidates, {finding.file: finding.message for finding in outcome.findings}


def _nearest(fetched: list[tuple[float | None, str]], time: float) -> list[str]:
    gaps = sorted((0 if at is None else abs(at - time), file) for at, file in fetched)
    return [file for gap, file in gaps if gap <= SAME_MOMENT_S]


def _check(task: tuple[dict[str, Any], list[str]]) -> tuple[str, str | None, int, int]:
    image, paths = task
    sizes = {path: header[:2] for path in paths if isinstance(header := header_or_reason(path), Header)}
    listed_size = image["width"], image["height"]
    for path, size in sizes.items():
        if file_sha256(path) in (image["sha256"], image["source_sha256"]):
            return "checksum", path, *size
    for path, size in sizes.items():
        if (
            is_same_shape(size, listed_size)
            and isinstance(image["detail"], str)
            and matches_detail(path, image["detail"])
        ):
            return "fingerprint" if size == listed_size else "resized", path, *size
    return "changed" if paths else "gone", None, *listed_size


def _explain(kind: str, image: dict[str, Any], width: int, height: int, reasons: dict[str, str]) -> str:
    return {
        "checksum": "matches its checksum",
        "fingerprint": "was re-encoded, and matches its fingerprint",
        "resized": f"matches its fingerprint at {width}×{height}, and its boxes were scaled to that",
        "changed": "is now another image, and was left out",
        "gone": f"could not be fetched: {reasons.get(image['url'], 'it is not where the release says')}",
    }[kind]
