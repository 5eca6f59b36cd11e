"""What each kind of source in datasets.yaml can be told."""

import re
from operator import not_
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, TypeAdapter, field_validator, model_validator

from gunset.core.settings import Settings, TypedPath
from gunset.crawlers.addresses import web_address

LIST_SUFFIXES = (".txt", ".csv", ".tsv")
_VIDEO_SEARCH = re.compile(r"[a-z]+search[a-z]*\d*:.+", re.DOTALL)
_TYPED_URL = re.compile(r"(https?://|www\.|(m\.)?youtube\.com/|youtu\.be/)", re.IGNORECASE)


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value or []


Words = Annotated[tuple[str, ...], BeforeValidator(_listed)]
WebAddress = Annotated[str, AfterValidator(web_address)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Kind = TypeVar("Kind", bound="GatherSettings")


class GatherSettings(Settings):
    """A source that is fetched or extracted. Its first field is the key that names its kind."""

    _fixed_by_journal: ClassVar[tuple[str, ...]] = ()

    @property
    def location(self) -> str:
        return next(str(getattr(self, key)) for key, kind in SOURCE_KINDS.items() if isinstance(self, kind))

    @property
    def is_own_footage(self) -> bool:
        """Whether the images come from the user's own files, and not from what a local list points to."""
        return False

    def local_paths(self, base: Path) -> list[Path]:
        """Return the user's files and folders that the source reads."""
        return []

    def journal_key(self) -> dict[str, Any]:
        """Return the settings that cannot change without a fresh output folder."""
        return self.model_dump(mode="json", include=set(self._fixed_by_journal))


class _Fetching(GatherSettings):
    private_hosts: Words = Field((), description="Further hosts that may have a private address.")
    delay_seconds: Seconds = Field(1, description="Minimum time between requests to one host, or between downloads.")


class WebSettings(_Fetching):
    limit: PositiveInt | None = Field(None, description="Stop at this many images.")
    only_licences: Words = Field((), description="Fetch only images under these licences, such as CC0 or CC BY.")
    timeout_seconds: Seconds = Field(30, gt=0, description="Give up on a request after this long.")


# pydantic orders fields from the last base to the first, so these small bases put each kind's key in front.
class _Gallery(Settings):
    gallery: WebAddress = Field(description="The address of a page or a sitemap.")


class GallerySettings(WebSettings, _Gallery):
    _fixed_by_journal = ("gallery", "follow", "only_licences")

    depth: int = Field(1, ge=0, description="How many links deep to go. From 1 up, next pages cost no depth.")
    follow: re.Pattern[str] | None = Field(None, description="Follow only links that match this regular expression.")
    max_pages: PositiveInt = Field(1000, description="Stop after this many pages.")


class _MediaWiki(Settings):
    mediawiki: WebAddress = Field(description="The address of the wiki's api.php.")


class MediaWikiSettings(WebSettings, _MediaWiki):
    _fixed_by_journal = ("mediawiki", "category", "page", "search", "model", "width", "only_licences")

    category: Words = Field((), description="Categories: their files, and the images on their articles.")
    page: Words = Field((), description="Articles, whose images form one group each.")
    search: Words = Field((), description="Searches among the wiki's files.")
    model: Words = Field((), description="Gun models' articles, or a `Category:` of them: the stills that show each.")
    depth: int = Field(0, ge=0, description="How many levels of subcategories to enter.")
    width: PositiveInt | Literal["original"] | None = Field(
        None, description="Fetch renderings of this width, or `original`. Unset: 1280 on Wikimedia, else originals."
    )
    # Left out of a dump unless set, so that the sources of a format 1 workspace do not seem to have changed.
    keep_games: bool = Field(False, exclude_if=not_, description="Take articles on video games and animation too.")

    @model_validator(mode="after")
    def _asks_for_something(self) -> Self:
        if not (self.category or self.page or self.search or self.model):
            raise ValueError("say what to fetch from the wiki, with category, page, search or model")
        return self


class _UrlList(Settings):
    urls: TypedPath = Field(description="A text file with a URL on each line, or a CSV with a `url` column.")


class UrlListSettings(WebSettings, _UrlList):
    _fixed_by_journal = ("only_licences",)

    def local_paths(self, base: Path) -> list[Path]:
        return [base / self.urls]


class DownloadSettings(_Fetching):
    keep_videos: bool = Field(False, description="Keep downloaded videos after their frames are extracted.")
    yt_dlp: Words = Field((), repr=False, description="Options for yt-dlp, as on its command line.")


class _Videos(Settings):
    videos: str = Field(min_length=1, description="A file, a folder, a URL, a `ytsearch20:words`, or a list of ids.")


class VideoSettings(DownloadSettings, _Videos):
    _fixed_by_journal = ("videos", "every_seconds", "paper_rule", "keyframes", "keep_static", "max_frames_per_video")

    every_seconds: Seconds = Field(2, gt=0, description="Time between frames.")
    paper_rule: bool = Field(False, description="Count frames and name them as the YouTube-GDD paper does.")
    keyframes: bool = Field(False, description="Take only keyframes: a fast survey.")
    keep_static: bool = Field(False, description="Keep frames in which nothing has changed.")
    max_frames_per_video: PositiveInt | None = Field(None, description="Keep only this many, the most varied.")
    limit: PositiveInt | None = Field(None, description="Stop at this many videos.")
    min_duration_seconds: Seconds | None = Field(None, description="Do not download shorter videos.")
    max_duration_seconds: Seconds | None = Field(None, description="Do not download longer videos.")
    only_licences: Words = Field((), description="Download only videos under these licences, such as CC BY.")
    title_has: Words = Field((), description="Download only videos with one of these words in the title.")
    title_lacks: Words = Field((), description="Do not download videos with one of these words in the title.")
    only_categories: Words = Field((), description="Download only videos in these categories of the site.")
    skip_categories: Words = Field((), description="Do not download videos in these categories of the site.")
    keep_games: bool = Field(False, description="Download video-game footage too.")

    @field_validator("videos")
    @classmethod
    def _complete_address(cls, videos: str) -> str:
        return web_address(videos) if _TYPED_URL.match(videos.strip()) else videos

    @model_validator(mode="after")
    def _has_one_rule(self) -> Self:
        if self.paper_rule and (self.keyframes or self.every_seconds != 2):
            raise ValueError("paper_rule fixes which frames are taken; leave out keyframes and every_seconds")
        return self

    @property
    def is_own_footage(self) -> bool:
        return any(path.suffix.lower() not in LIST_SUFFIXES for path in self.local_paths(Path()))

    def local_paths(self, base: Path) -> list[Path]:
        if _TYPED_URL.match(self.videos) or _VIDEO_SEARCH.fullmatch(self.videos):
            return []
        return [base / TypeAdapter(TypedPath).validate_python(self.videos)]


class _YouTubeGdd(Settings):
    youtube_gdd: TypedPath = Field(description="YouTube-GDD's published labels, as a zip or a folder.")


class YouTubeGddSettings(DownloadSettings, _YouTubeGdd):
    _fixed_by_journal = ("video_url",)

    video_list: TypedPath | None = Field(None, description="Rebuild only the videos in this list of ids.")
    video_folder: TypedPath | None = Field(None, description="Videos that you already have, named by their ids.")
    video_url: WebAddress = Field(
        "https://www.youtube.com/watch?v={id}", pattern=r"\{id\}", description="Where the other videos are fetched."
    )
    limit: PositiveInt | None = Field(None, description="Stop at this many videos.")

    def local_paths(self, base: Path) -> list[Path]:
        return [base / path for path in (self.youtube_gdd, self.video_list, self.video_folder) if path]


SOURCE_KINDS: dict[str, type[GatherSettings]] = {
    "gallery": GallerySettings,
    "mediawiki": MediaWikiSettings,
    "urls": UrlListSettings,
    "videos": VideoSettings,
    "youtube_gdd": YouTubeGddSettings,
}


def without_extras(settings: Kind) -> Kind:
    """Return the settings as their plain kind, which a child process can load without the subclass's module."""
    kind: Any = next(kind for kind in SOURCE_KINDS.values() if isinstance(settings, kind))
    return kind.model_construct(**{name: getattr(settings, name) for name in kind.model_fields})
