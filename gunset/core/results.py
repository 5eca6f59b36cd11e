"""The keys of the dicts that gunset's functions return, which are also the commands' JSON.

The tests check every result against these. A figure with nothing to count is None, and an interval is [low, high].
"""

from typing import Any, NotRequired, TypedDict

from gunset.core.findings import Finding

Figure = float | None
Interval = list[float] | None
Counts = dict[str, int]


class Part(TypedDict):
    """A split or a fold, and how far its boxes are from the whole's."""

    name: str
    pictures: int
    negatives: int
    groups: int
    classes: Counts
    scales: Counts
    scale_js: float
    class_scale_js: float


class AuditSummary(TypedDict):
    format: str | None
    images: int
    statuses: Counts
    splits: Counts
    boxes: Counts
    findings: Counts
    leaked: int
    shared: int


class CleanSummary(TypedDict):
    images: int
    splits: Counts
    changes: Counts
    findings: Counts


class _Rates(TypedDict):
    tp: int
    fp: int
    fn: int
    precision: Figure
    recall: Figure
    f1: Figure


class ClassScores(_Rates, total=False):
    ap: Figure
    ap50: Figure
    ap50_interval: Interval


class _PooledRates(_Rates):
    precision_interval: Interval
    recall_interval: Interval
    f1_interval: Interval
    mean_precision: Figure
    mean_recall: Figure
    mean_f1: Figure
    classes: dict[str, ClassScores]


class ConditionScores(_PooledRates):
    ap: Figure
    ap50: Figure
    ap50_interval: Interval
    ap75: Figure
    ap_small: Figure
    ap_medium: Figure
    ap_large: Figure
    ar1: Figure
    ar10: Figure
    ar100: Figure
    ar_small: Figure
    ar_medium: Figure
    ar_large: Figure
    drop: NotRequired[Figure]
    drop_interval: NotRequired[Interval]


class TunedScores(_PooledRates):
    threshold: float


class ScoresWithoutLeaked(TypedDict):
    leaked: int
    pictures: int
    ap: Figure
    ap50: Figure
    ap50_interval: Interval


class Gain(TypedDict):
    name: str
    gain: Figure
    gain_interval: Interval


class Protocol(TypedDict):
    name: str
    paper: str | None
    overrides: list[str]
    deviations: list[str]
    tables: list[dict[str, Any]]
    version: NotRequired[int]


class Scores(TypedDict, total=False):
    """A detector's scores. A trained one also has its run's record, such as `folder` and `weights`.

    When only classifiers are trained, `train` returns just `others`, `classifiers` and `protocol`.
    """

    name: str
    summary: str
    split: str | None
    pictures: int
    groups: int
    left_out: int
    conditions: dict[str, ConditionScores]
    mean_drop: Figure
    mean_drop_interval: Interval
    tuned: TunedScores | None
    without_leaked: ScoresWithoutLeaked | None
    versus: Gain | None
    unknown_classes: list[str]
    trained_under: list[str]
    errors: Counts
    precision_curves: dict[str, list[float]]
    runtime: str
    latency_ms: float
    folder: str
    weights: str
    voc: dict[str, Any]
    by_picture: dict[str, Any]
    confusion: dict[str, Any]
    matches: dict[str, Any]
    control: dict[str, Any] | None
    repeats: dict[str, Any] | None
    misses: list[dict[str, Any]]
    false_alarms: list[dict[str, Any]]
    others: "list[Scores]"
    classifiers: list[dict[str, Any]]
    protocol: Protocol | None


class FrozenSplit(TypedDict):
    version: int
    grown_from: int
    method: str
    table: list[Part]
    folds: list[Part] | None
    held_out: int
    leaked: int
    emptied: NotRequired[list[str]]


class Annotator(TypedDict):
    annotator: str
    pictures: int
    reviews: int
    compared: int
    median_seconds: Figure
    box_f1: Figure
    mean_iou: Figure
    suggestions_untouched: Figure
    known: NotRequired[int]  # These four are lacking until the first pull after 0.1.0.
    known_boxes: NotRequired[int]
    recall: NotRequired[Figure]
    precision: NotRequired[Figure]


class Annotation(TypedDict):
    """A batch has its `name`, `pictures` and `sent`, and a count for each state of its tasks."""

    batches: list[dict[str, Any]]
    annotators: list[Annotator]


class Summary(TypedDict):
    name: str
    sources: Counts
    images: Counts
    boxes_read: Counts
    failed: Counts
    dropped: Counts
    waiting: int
    split: FrozenSplit | None
    baselines: list[Scores]
    classifiers: list[dict[str, Any]]
    protocols: list[Protocol]
    report: str | None
    next: list[str]
    held: list[str]
    notes: list[str]
    negative_folders: Counts
    not_negative: Counts
    emptied_splits: list[str]
    left_behind: list[str]
    changed_sources: list[str]
    boxes_settled: Counts
    boxes_unsettled: Counts


class Status(Summary, Annotation):
    pass


class Built(Summary):
    ran: list[str]
    output: NotRequired[str]  # Of `demo`.


class Keyword(TypedDict):
    keyword: str
    false_alarms: int
    negatives: int
    rate: float


class Pushed(TypedDict):
    batch: str | None
    files: list[str]
    known: list[str]
    added: int
    url: str | None
    existed: bool
    keywords: list[Keyword]


class Pulled(Annotation):
    new: int
    sent_to_review: int
    review_urls: list[str]
    findings: list[Finding]


class Accepted(TypedDict):
    accepted: int
    waiting: int


class Published(TypedDict):
    number: int
    pictures: int
    links: int
    withheld: int
    resemble_private: NotRequired[list[str]]
