"""Extracting videos here or on a cluster, with each one's record in the journal and the rows that come of it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from gunset.core.executor import map_items, on_cluster
from gunset.core.findings import Finding
from gunset.crawlers.journal import Journal
from gunset.crawlers.outcome import Failure, Outcome, Row

_SUFFIXES = "3gp asf avi dav dv flv h264 h265 m2ts m4v mkv mov mp4 mpeg mpg mts mxf ogv ts vob webm wmv"
VIDEO_SUFFIXES = frozenset(f".{suffix}" for suffix in _SUFFIXES.split())

Extraction = Callable[[], Row]


def find_videos(root: Path, journal: Journal) -> dict[str, Path]:
    """Return the videos under a folder by their relative names, leaving out hidden ones and our own downloads."""
    found = {}
    for path in root.rglob("*"):
        parts = path.relative_to(root).parts
        is_litter = any(part.startswith(".") or part == "__MACOSX" for part in parts)
        if path.suffix.lower() in VIDEO_SUFFIXES and not is_litter and path.is_file():
            found["/".join(parts)] = path
    return {name: path for name, path in sorted(found.items()) if journal.folder not in path.parents}


def local_key(name: str, path: Path) -> str:
    status = path.stat()
    return f"file {name} {status.st_size} {status.st_mtime_ns}"


def has_frames(record: Row | None, journal: Journal) -> bool:
    frames = (record or {}).get("frames", [])
    return bool(frames) and all((journal.folder / frame["file"]).exists() for frame in frames)


def add_frames(outcome: Outcome, record: Row, video: str, url: str | None = None) -> None:
    facts = record.get("facts", {})
    source = {"video": video, "group": video, "url": url, "page": url}
    source |= {"licence": facts.get("licence"), "author": facts.get("author")}
    outcome.images += [frame | source for frame in record["frames"]]
    outcome.findings += [Finding(kind, video, message) for kind, message in record["notes"].items()]


def add_failure(outcome: Outcome, failure: Failure, video: str) -> None:
    outcome.findings.append(Finding(failure.kind, video, failure.message))
    if failure.kind == "challenge":
        outcome.stopped = (
            f"The site met {video} with a challenge, a refusal or a rate limit ({failure.message}), and gunset does "
            "not work round that; run again later, with a longer delay_seconds, to go on from here."
        )


def run_extraction(extraction: Extraction) -> Row:
    if not on_cluster():
        return extraction()
    (outcome,) = map_items(_record_or_failure, [extraction], "Extracting frames")
    return _raise_failure(outcome)


def extract_ahead(extractions: Mapping[str, Extraction], journal: Journal, limit: int | None = None) -> None:
    """On a cluster, run side by side those of the first `limit` that the journal lacks, and record them by key."""
    if not on_cluster():
        return
    due = []
    for key in list(extractions)[:limit]:
        with suppress(Failure):
            if not has_frames(journal.get(key), journal):
                due.append(key)
    outcomes = map_items(_record_or_failure, [extractions[key] for key in due], "Extracting frames")
    for key, outcome in zip(due, outcomes, strict=True):
        with suppress(Failure), journal.recording_failure(key):
            journal.put(key, _raise_failure(outcome))


def _record_or_failure(extraction: Extraction) -> Row | Failure:
    try:
        return extraction()
    except Failure as failure:
        return failure


def _raise_failure(outcome: Row | Failure) -> Row:
    if isinstance(outcome, Failure):
        raise outcome
    return outcome
