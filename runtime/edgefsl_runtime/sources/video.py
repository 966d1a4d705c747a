"""Video files and network streams, decoded by FFmpeg through PyAV."""

import io
import itertools
import time
from collections.abc import Generator, Iterable, Iterator
from typing import Any

import av
from av.container import InputContainer

from edgefsl_runtime.errors import SourceError
from edgefsl_runtime.sources import playlists
from edgefsl_runtime.sources.decoding import PIXEL_LIMIT, Decoder
from edgefsl_runtime.sources.frames import SILENCE, Frame, Notice, Unreachable
from edgefsl_runtime.sources.pacing import Action, pace
from edgefsl_runtime.sources.photos import read_photo
from edgefsl_runtime.sources.playlists import Playout
from edgefsl_runtime.sources.source import Kind, Source

OPEN_TIMEOUT = 10.0
READ_TIMEOUT = SILENCE
SNAPSHOT_PERIOD = 0.1
"""The least seconds between two requests for a camera's picture."""

# A playlist saved as a "video" could otherwise make FFmpeg open URLs. Probing decodes a frame, so it has the limit too.
_FILE_OPTIONS = {"protocol_whitelist": "file", **PIXEL_LIMIT}
# UDP loses packets under load and smears the picture. A short probe keeps the first frame fresh.
_STREAM_OPTIONS = {"rtsp_flags": "prefer_tcp", "analyzeduration": "200000", "fpsprobesize": "0", **PIXEL_LIMIT}
# Before version 19, which Python 3.10 cannot have, PyAV refuses a file whose title is not UTF-8.
_ANY_METADATA: dict[str, Any] = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
_PICTURE_FORMATS = ("_pipe", "image2", "mjpeg")  # how FFmpeg's names for them end


def read_video(source: Source, playout: Playout | None = None) -> Generator[Frame | Notice, None, None]:
    """Every frame of a file, or of one connection to a stream. A live stream always ends in an error."""
    is_recording = False
    try:
        with _open(source, OPEN_TIMEOUT) as container:
            kind = container.format.name
            is_picture = kind.endswith(_PICTURE_FORMATS)
            # A recording served over HTTP has a length, and is read like a file.
            is_recording = source.location.startswith("http") and bool(container.duration) and not is_picture
            if source.kind is Kind.VIDEO or is_recording:
                yield from _read_recording(container, source)
                return
            if kind == "hls":
                container.close()
                yield from _read_playlist(source, playout or Playout())
            packets = container.demux()
            first = _first_two(packets) if is_picture else []
            if len(first) == 1:
                container.close()
                yield from _poll(source, first[0])
            decoder = Decoder(container, source.name, live=True)
            timely = _until_silent(itertools.chain(first, packets), decoder.stream)
            yield from decoder.frames(pace(timely, decoder.period, rtsp=kind == "rtsp"))
    except (av.FFmpegError, OSError) as error:
        if is_recording:
            raise SourceError(f"Cannot read the recording at {source.name} to its end. Download it first.") from None
        raise _explain(error, source) from None  # the cause quotes the URL with its password
    raise Unreachable(f"{source.name} closed the connection.")


def _open(source: Source, seconds: float) -> InputContainer:
    if source.kind is Kind.VIDEO:
        return av.open(f"file:{source.location}", options=_FILE_OPTIONS, **_ANY_METADATA)
    return av.open(source.location, options=_STREAM_OPTIONS, timeout=(seconds, READ_TIMEOUT), **_ANY_METADATA)


def _read_recording(container: InputContainer, source: Source) -> Iterator[Frame | Notice]:
    decoder, reached = Decoder(container, source.name, live=False), 0.0

    def packets() -> Iterator[tuple[av.Packet, Action]]:
        nonlocal reached
        for packet in container.demux():  # of every track, since the sound may outlast the picture
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                reached = max(reached, (stamp + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream is decoder.stream:
                yield packet, Action.ANSWER

    yield from decoder.frames(packets())
    if decoder.count == 0:
        raise SourceError(f"Cannot read {source.name}: it holds no frame that can be decoded.")
    # For a cut AVI file FFmpeg gives the length that is left, and only the count of frames tells.
    counted = decoder.stream.frames * float(decoder.stream.time_base or 0) if container.format.name == "avi" else 0
    length = max((container.duration or 0) / av.time_base, counted)
    if not decoder.has_joints and length - reached > decoder.period + min(0.1 * length, 2):
        yield Notice(source.name, "skipped", f"{source.name} is cut short: {reached:.1f} of {length:.1f} s remain.")


def _read_playlist(source: Source, playout: Playout) -> Iterator[Frame]:
    """Opened anew, because a read may take as long as a segment does. The time limit is on each request instead."""
    options = {**_STREAM_OPTIONS, **playlists.OPTIONS, "rw_timeout": str(round(OPEN_TIMEOUT * 1e6))}
    with av.open(source.location, options=options, **_ANY_METADATA) as container:
        decoder = Decoder(container, source.name, live=True)
        played = playout.play(container.demux(decoder.stream), decoder.period)
        yield from decoder.frames(pace(played, decoder.period, rtsp=False))
    raise Unreachable(f"{source.name} has no new segment.")


def _poll(source: Source, picture: av.Packet) -> Iterator[Frame]:
    """The frames of a camera that answers each request with one photo."""
    start = asked = time.monotonic()
    patience = OPEN_TIMEOUT
    for index in itertools.count():
        try:
            image = read_photo(io.BytesIO(bytes(picture)))
        except SourceError as error:
            raise Unreachable(f"{source.name}: {error}") from None
        yield Frame(image, source.name, index, asked - start, live=True)
        time.sleep(max(0.0, asked + SNAPSHOT_PERIOD - time.monotonic()))
        asked = time.monotonic()
        with _open(source, patience) as container:
            picture = next(container.demux(), av.Packet())
        patience = READ_TIMEOUT + time.monotonic() - asked  # some cameras take seconds for every picture


def _first_two(packets: Iterable[av.Packet]) -> list[av.Packet]:
    return list(itertools.islice((packet for packet in packets if packet.size), 2))


def _until_silent(packets: Iterable[av.Packet], stream: av.VideoStream) -> Iterator[av.Packet]:
    """The packets of `stream`. FFmpeg's time limit starts anew with sound, and with a frame that it had held back."""
    asked = time.monotonic()
    for packet in packets:
        if time.monotonic() - asked >= READ_TIMEOUT:
            raise TimeoutError
        if packet.stream is stream:
            yield packet
            asked = time.monotonic()


def _explain(error: Exception, source: Source) -> SourceError:
    reason = getattr(error, "strerror", None) or type(error).__name__
    if source.kind is Kind.VIDEO:
        if isinstance(error, av.InvalidDataError | av.EOFError):
            reason = "it is empty, damaged or not a video"
        return SourceError(f"Cannot read {source.name}: {reason}.")
    if isinstance(error, av.HTTPUnauthorizedError | av.HTTPForbiddenError):
        form = "" if "@" in source.location else " Give them as ://USER:PASSWORD@HOST."
        return SourceError(f"{source.name} refused the user name or password.{form}")
    if isinstance(error, av.ExitError | TimeoutError):
        reason = "it sent nothing in time"
    return Unreachable(f"Cannot read {source.name}: {reason}.")
