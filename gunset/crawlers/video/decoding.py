"""Decoding chosen frames of a video, and as few others as the codec allows."""

import struct
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from queue import SimpleQueue
from typing import Any, NamedTuple, TypeVar

import av
import numpy as np
from av.container import InputContainer
from PIL import Image

from gunset.core.executor import worker_count
from gunset.crawlers.outcome import Failure
from gunset.crawlers.video.rules import Rule, Stamp

# Playlist formats are left out: a file that is one would make FFmpeg open other files and addresses.
_CONTAINERS = "mov,matroska,avi,mpegts,mpeg,flv,asf,ogg,mxf,dv,gif,h264,hevc,dhav"
# Here each packet is one frame, under that frame's own time. AVI has no such times, whatever its codec.
_INDEXED_CONTAINERS = ("mov", "matroska", "mpegts", "flv")
_INDEXED_CODECS = ("h264", "hevc", "vp9", "av1")
_MAX_THREADS = 8
_CUT_SHORT_BY_S = 1.0

Result = TypeVar("Result")
Render = Callable[[av.VideoFrame], Result]


class _Packet(NamedTuple):
    pts: Any
    is_key: bool
    is_shown: bool


class _Run(NamedTuple):
    """The packets from a keyframe to the last one that is wanted, and the wanted frames by their `pts`."""

    first: int
    last: int
    wanted: dict[int, Stamp]


class Video:
    """A video file whose packets have been listed. `faults` says, by kind, what is wrong with it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.faults: dict[str, str] = {}
        with self._open() as container:
            stream = container.streams.best("video")
            if not isinstance(stream, av.VideoStream) or stream.codec_context is None:
                raise Failure("bad_video", "it holds no video that can be decoded", final=True)
            self._stream_index = stream.index
            self._time_base = stream.time_base or Fraction(1)
            self.rate = float(stream.average_rate or stream.guessed_rate or 25)
            self.pixel_aspect = float(stream.sample_aspect_ratio or 1)
            self._codec = stream.codec_context.codec.canonical_name
            self._packets = self._list_packets(container)
            self._is_indexed = container.format.name.startswith(_INDEXED_CONTAINERS) and self._has_sound_times()

    def frames(self, rule: Rule, render: Render[Result]) -> Iterator[tuple[Stamp, Result]]:
        """Yield the frames that `rule` chooses, in order. `render` runs in several threads."""
        return self._decode_needed(rule, render) if self._is_indexed else self._decode_all(rule, render)

    def every_frame(self) -> Iterator[tuple[Stamp, np.ndarray]]:
        """Yield each frame's upright RGB pixels, holding one at a time."""
        return self._decode_all(iter, lambda frame: np.asarray(to_image(frame, self.pixel_aspect).convert("RGB")))

    def _open(self) -> InputContainer:
        try:
            options = {"format_whitelist": _CONTAINERS}
            return av.open(f"file:{self._path}", container_options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            message = f"it cannot be opened ({error.strerror}); it is no video, or was cut off before its index"
            raise Failure("bad_video", message, final=not isinstance(error, OSError)) from error

    def _list_packets(self, container: InputContainer) -> list[_Packet]:
        packets = []
        ends: dict[int, int] = {}
        with suppress(av.FFmpegError):
            for packet in container.demux():
                if packet.size and packet.pts is not None:  # Sound counts, since it may outlast the image.
                    end, index = packet.pts + (packet.duration or 0), packet.stream_index
                    ends[index] = max(end, ends.get(index, end))
                if packet.size and packet.stream_index == self._stream_index:
                    packets.append(_Packet(packet.pts, packet.is_keyframe, not packet.is_discard))
        if ends and container.duration:
            end_s = max(float(end * (container.streams[index].time_base or 0)) for index, end in ends.items())
            # Containers differ on whether a late start counts, so this errs towards saying nothing.
            announced_s = container.duration / av.time_base
            if end_s < announced_s - _CUT_SHORT_BY_S:
                self.faults["video_cut_short"] = f"it announces {announced_s:.1f} s, but ends at {end_s:.1f} s"
        return packets

    def _has_sound_times(self) -> bool:
        times = [packet.pts for packet in self._packets]
        if self._codec not in _INDEXED_CODECS or None in times or len(set(times)) < len(times):
            return False
        keys = [packet.pts for packet in self._packets if packet.is_key]
        return bool(keys) and keys == sorted(keys)  # A recorder's clock can start again.

    def _plan(self, rule: Rule) -> list[_Run]:
        shown: list[tuple[int, int, int]] = []
        keys: list[int] = []
        for position, packet in enumerate(self._packets):
            if packet.is_key:
                keys.append(position)
            # In an open GOP, frames that follow a keyframe but are shown before it need the keyframe before that.
            key = next((key for key in reversed(keys) if self._packets[key].pts <= packet.pts), None)
            if packet.is_shown and key is not None:
                shown.append((packet.pts, position, key))
        shown.sort()
        tick_s = float(self._time_base)
        stamps = (
            Stamp(number, (pts - shown[0][0]) * tick_s, position == key)
            for number, (pts, position, key) in enumerate(shown)
        )
        runs: dict[int, _Run] = {}
        for stamp in rule(stamps):
            pts, position, key = shown[stamp.number]
            run = runs.get(key, _Run(key, position, {}))
            run.wanted[pts] = stamp
            runs[key] = run._replace(last=max(run.last, position))
        return list(runs.values())

    def _decode_needed(self, rule: Rule, render: Render[Result]) -> Iterator[tuple[Stamp, Result]]:
        runs = self._plan(rule)
        for done, found in enumerate(self._decode_runs(runs, render)):
            if len(found) < len(runs[done].wanted) and "video_damaged" not in self.faults:
                # Cameras that refresh the image strip by strip mark keyframes that cannot be decoded alone.
                wanted = {pts: stamp for run in runs[done:] for pts, stamp in run.wanted.items()}
                with self._open() as container:
                    yield from self._decode(self._decoder_of(container), self._demux(container), wanted, render)
                if wanted:
                    self._note_damage()
                return
            yield from found

    def _decode_runs(self, runs: list[_Run], render: Render[Result]) -> Iterator[list[tuple[Stamp, Result]]]:
        """Decode each run on one thread, several runs at once: FFmpeg's own threads cost more and hide errors."""
        threads = max(1, min(worker_count(), _MAX_THREADS, len(runs)))
        decoders: SimpleQueue[Any] = SimpleQueue()

        def decode(run: _Run, packets: list[av.Packet]) -> list[tuple[Stamp, Result]]:
            decoder = decoders.get()
            try:
                return list(self._decode(decoder, packets, dict(run.wanted), render))
            finally:
                decoder.flush_buffers()
                decoders.put(decoder)

        with ExitStack() as stack:
            # Only a stream's own decoder knows of its rotation, so each thread gets the file opened for it.
            containers = [stack.enter_context(self._open()) for _ in range(threads)]
            for container in containers:
                decoders.put(self._decoder_of(container))
            pool = stack.enter_context(ThreadPoolExecutor(threads))
            pending: deque[Future[list[tuple[Stamp, Result]]]] = deque()
            for run, packets in self._read_runs(containers[0], runs):
                pending.append(pool.submit(decode, run, packets))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()

    def _read_runs(self, container: InputContainer, runs: list[_Run]) -> Iterator[tuple[_Run, list[av.Packet]]]:
        numbered = enumerate(self._demux(container))
        held: dict[int, av.Packet] = {}
        for run in runs:
            held = {position: packet for position, packet in held.items() if position >= run.first}
            while run.last not in held and (entry := next(numbered, None)):
                if entry[0] >= run.first:
                    held[entry[0]] = entry[1]
            yield run, [packet for position, packet in held.items() if position <= run.last]

    def _decode(
        self, decoder: Any, packets: Iterable[av.Packet], wanted: dict[int, Stamp], render: Render[Result]
    ) -> Iterator[tuple[Stamp, Result]]:
        """Yield the wanted frames, and take each out of `wanted`."""
        is_damaged = False
        for packet in chain(packets, [None]):  # None makes the decoder give up the frames that it holds back.
            if is_damaged and packet is not None and not packet.is_keyframe:
                continue  # It would come out smeared.
            # No other frame is built on such a frame. In HEVC one of a higher layer can be.
            can_skip = self._codec == "h264" and packet is not None and packet.pts not in wanted
            decoder.skip_frame = "NONREF" if can_skip else "DEFAULT"
            frames = self._try_to_decode(decoder, packet)
            is_damaged = frames is None
            for frame in frames or ():
                if frame.pts in wanted and not frame.is_corrupt:
                    yield wanted.pop(frame.pts), render(frame)

    def _decode_all(self, rule: Rule, render: Render[Result]) -> Iterator[tuple[Stamp, Result]]:
        with self._open() as container:
            for stamp in rule(self._stamp_all(container)):
                yield stamp._replace(handle=None), render(stamp.handle)

    def _stamp_all(self, container: InputContainer) -> Iterator[Stamp]:
        decoder, is_timed = self._decoder_of(container), container.format.name != "avi"
        number, time, last_pts, is_smeared = 0, 0.0, None, False
        for packet in chain(self._demux(container), [None]):
            frames = self._try_to_decode(decoder, packet)
            is_smeared |= frames is None
            for frame in frames or ():
                ticks = frame.pts - last_pts if is_timed and None not in (frame.pts, last_pts) else 0
                if number:
                    time += float(ticks * self._time_base) if ticks > 0 else 1 / self.rate
                is_smeared &= not frame.key_frame
                if not is_smeared and not frame.is_corrupt:
                    yield Stamp(number, time, bool(frame.key_frame), frame)
                number, last_pts = number + 1, frame.pts

    def _decoder_of(self, container: InputContainer) -> Any:
        decoder = container.streams[self._stream_index].codec_context
        decoder.thread_count = 1
        return decoder

    def _try_to_decode(self, decoder: Any, packet: av.Packet | None) -> list[Any] | None:
        try:
            return decoder.decode(packet)
        except av.FFmpegError:
            self._note_damage()
            return None

    def _demux(self, container: InputContainer) -> Iterator[av.Packet]:
        with suppress(av.FFmpegError):  # Listing the packets has already shown where the file ends.
            yield from (packet for packet in container.demux(container.streams[self._stream_index]) if packet.size)

    def _note_damage(self) -> None:
        self.faults["video_damaged"] = "some of its frames cannot be decoded, and were left out"


def to_image(frame: av.VideoFrame, pixel_aspect: float) -> Image.Image:
    """Return an image in mode RGBX."""
    try:
        # Pillow holds RGB in four bytes a pixel, so this layout is taken over without a copy.
        plane: Any = frame.reformat(width=round(frame.width * pixel_aspect), format="rgb0", threads=1).planes[0]
    except av.FFmpegError as error:
        raise Failure("bad_video", f"its colours cannot be converted to RGB ({error.strerror})", final=True) from error
    image = Image.frombuffer("RGBX", (plane.width, plane.height), plane, "raw", "RGBX", plane.line_size, 1)
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is not None:
        image = _upright(image, bytes(matrix))
    return image


def _upright(image: Image.Image, display_matrix: bytes) -> Image.Image:
    """Apply the whole matrix: `frame.rotation` takes a front camera's mirroring for half a turn."""
    x_from_x, y_from_x, _, x_from_y, y_from_y = struct.unpack_from("5i", display_matrix)
    across, down = x_from_x, y_from_y
    if abs(y_from_x) > abs(x_from_x):
        image, across, down = image.transpose(Image.Transpose.TRANSPOSE), x_from_y, y_from_x
    if across < 0:
        image = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return image.transpose(Image.Transpose.FLIP_TOP_BOTTOM) if down < 0 else image
