"""Which frames of a video are taken."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

SAME_MOMENT_S = 0.05
_SLACK_S = 0.001  # Matroska and FLV round their times to a millisecond.


class Stamp(NamedTuple):
    """A frame's place: its zero-based number, and seconds since the first frame. `handle` is the decoder's."""

    number: int
    time: float
    is_key: bool
    handle: Any = None


Rule = Callable[[Iterator[Stamp]], Iterator[Stamp]]


def by_time(every_seconds: float, *, keyframes: bool = False) -> Rule:
    """Take the first frame, or keyframe, at or after each multiple of `every_seconds`."""

    def choose(stamps: Iterator[Stamp]) -> Iterator[Stamp]:
        last_interval = -1
        for stamp in stamps:
            interval = math.floor((stamp.time + _SLACK_S) / every_seconds)
            if interval > last_interval and (stamp.is_key or not keyframes):
                last_interval = interval
                yield stamp

    return choose


def by_step(step: int) -> Rule:
    """Take frames `step`, `2 * step` and so on, counted from one as the YouTube-GDD paper does."""
    return lambda stamps: (stamp for stamp in stamps if (stamp.number + 1) % step == 0)


def by_number(numbers: Collection[int]) -> Rule:
    return lambda stamps: (stamp for stamp in stamps if stamp.number in numbers)


def by_moments(times: Collection[float]) -> Rule:
    """Take every frame close to one of these times, since a re-encoded video can be a frame out."""
    ordered = sorted(times)
    return lambda stamps: (
        stamp
        for stamp in stamps
        if bisect_left(ordered, stamp.time - SAME_MOMENT_S) < bisect_right(ordered, stamp.time + SAME_MOMENT_S)
    )


def whole_rate(rate: float) -> int:
    """Return a frame rate rounded up, as in YouTube-GDD's names, without taking 30.0001 for 31."""
    return math.ceil(round(rate, 2))
