"""Running extractions on a cluster, a video to a worker. On one machine, threads share each video instead."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from gunset.core.executor import map_items, on_cluster
from gunset.crawlers.journal import Journal
from gunset.crawlers.outcome import Failure, Row
from gunset.crawlers.video.records import has_frames

Extraction = Callable[[], Row]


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
