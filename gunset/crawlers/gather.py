"""Gathering one source of any kind into a folder and, outside a workspace, writing the tables beside it."""

from collections import Counter
from collections.abc import Set
from pathlib import Path
from typing import Any

from gunset.core.errors import GunsetError
from gunset.core.findings import Finding
from gunset.core.tables import write_rows
from gunset.crawlers.addresses import require_contact
from gunset.crawlers.journal import Journal, open_journal
from gunset.crawlers.outcome import Gathered, Outcome
from gunset.crawlers.settings import SOURCE_KINDS, GatherSettings, VideoSettings, WebSettings, YouTubeGddSettings


class GatherFailed(GunsetError):
    """The source gave nothing, or stopped the crawl. `gathered` holds what there is, and the findings."""

    gathered: Gathered


def gather(
    settings: GatherSettings,
    folder: Path,
    *,
    base: Path,
    contact: str | None,
    recrawl: bool = False,
    removed: Set[str] = frozenset(),
) -> Gathered:
    """Fetch what `folder` still lacks, and return all that it holds of the source.

    With `recrawl`, pages and playlists are read again, for what has been added to them. `removed` has the checksums of
    what has been taken down.
    Paths in `settings` are relative to `base`. A finding's `file` is the address or the video that it is about.
    """
    contact = (contact or "").strip() or None
    require_contact(contact, ())
    for path in settings.local_paths(base):
        if not path.exists():
            raise GunsetError(f"{path} does not exist; check the path, or start a web address with https://.")
    with open_journal(folder.absolute(), settings.journal_key()) as journal:
        journal.strike_out(removed)
        if recrawl:
            journal.put("recrawl", {"due": True})
        outcome = _run(settings, journal, base.absolute(), contact)
        is_full = isinstance(settings, WebSettings) and settings.limit and len(outcome.images) >= settings.limit
        if is_full and recrawl:
            outcome.findings.append(
                Finding("limit_reached", settings.location, "it is at its limit; raise it for more")
            )
        if journal.is_recrawling and not outcome.stopped and not is_full:
            journal.put("recrawl", {"due": False})
    gathered = Gathered(outcome, journal.folder)
    if recrawl and outcome.unread and not outcome.stopped:
        outcome.stopped = (
            f"{settings.location} could not be read again ({outcome.unread}); what it gave before is kept."
        )
    if outcome.stopped or not (gathered or any(finding.kind == "taken_down" for finding in gathered.findings)):
        error = GatherFailed(outcome.stopped or _explain_nothing(settings, gathered.findings))
        error.gathered = gathered
        raise error
    return gathered


def _run(settings: GatherSettings, journal: Journal, base: Path, contact: str | None) -> Outcome:
    if isinstance(settings, VideoSettings):
        from gunset.crawlers.video.source import gather_videos

        return gather_videos(settings, journal, base, contact)
    if isinstance(settings, YouTubeGddSettings):
        from gunset.crawlers.video.youtube_gdd import rebuild_youtube_gdd

        return rebuild_youtube_gdd(settings, journal, base, contact)
    from gunset.crawlers.web.launch import gather_images

    assert isinstance(settings, WebSettings)
    return gather_images(settings, journal, base, contact)


def _explain_nothing(settings: GatherSettings, findings: list[Finding]) -> str:
    if not findings:
        return (
            f"{settings.location} gave no images. If they are on linked pages, raise depth; "
            "if a script draws them, use the site's sitemap or a list of URLs."
        )
    kind, count = Counter(finding.kind for finding in findings).most_common(1)[0]
    example = next(finding for finding in findings if finding.kind == kind)
    subject = "" if example.file in ("", settings.location) else f"{example.file}: "
    others = f" ({count - 1:,} more like it)" if count > 1 else ""
    return f"{settings.location} gave no images: {subject}{example.message.rstrip('.')}{others}."


def gather_to_folder(
    kind: str, options: dict[str, Any], out: Path, contact: str | None, table: str, columns: list[str], recrawl: bool
) -> Gathered:
    """Gather a source, and write `table` and findings.csv even if it then fails."""

    def write_tables(gathered: Gathered) -> None:
        rows = ({**row, "group": row.get("group") or row["file"]} for row in gathered.rows)
        write_rows(columns, ([row.get(name) for name in columns] for row in rows), out / table)
        write_rows(["kind", "subject", "message"], gathered.findings, out / "findings.csv")

    try:
        gathered = gather(_settings(kind, options), out, base=Path(), contact=contact, recrawl=recrawl)
    except GatherFailed as error:
        write_tables(error.gathered)
        raise
    write_tables(gathered)
    return gathered


def _settings(kind: str, options: dict[str, Any]) -> GatherSettings:
    given = {name: value for name, value in options.items() if value not in (None, (), [])}
    if foreign := given.keys() - SOURCE_KINDS[kind].model_fields.keys():
        raise GunsetError(f"{min(foreign)}: a '{kind}' source has no such option; leave it out.")
    return SOURCE_KINDS[kind].from_options(**given)
