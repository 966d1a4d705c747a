"""Keeping up with a live stream, whose packets queue in the network while they are not read."""

import enum
from collections.abc import Iterable, Iterator
from time import monotonic

from av.packet import Packet

_LATE = 0.1  # seconds by which the work on a stream has outrun the stream's own clock
_MOST_BEHIND = 3.0  # a process that was suspended owes no more than this
_CATCHING_UP = 1.0  # seconds to try that by decoding alone, before skipping to a key frame


class Fate(enum.Enum):
    ANSWER = enum.auto()
    DECODE = enum.auto()
    """Too old to answer for, but later frames are built on it."""
    SKIP = enum.auto()


def pace(packets: Iterable[Packet], period: float, *, stall: float | None) -> Iterator[tuple[Packet, Fate]]:
    """Each packet of one connection, and what to do with it. The caller does that before it asks for the next.

    Only the caller's own time counts as falling behind, so a slow network or a drifting camera clock loses no frame.
    `period` is the usual seconds between frames. `stall`, for RTSP, is the read timeout.
    """
    asked = on_time = monotonic()
    opening_until = 0.0 if stall is None else asked + 1
    behind, last_stamp, needs_key_frame = 0.0, None, True  # without a key frame, a picture decodes to a grey smear
    for packet in packets:
        now = monotonic()
        waited = now - asked
        stamp = None if packet.dts is None else float(packet.dts * packet.time_base)
        step = stamp - last_stamp if stamp is not None and last_stamp is not None and stamp > last_stamp else period
        behind, last_stamp = max(0.0, behind - max(step, waited)), stamp
        if behind <= _LATE:
            on_time, needs_key_frame = now, needs_key_frame and not packet.is_keyframe
        elif now - on_time > _CATCHING_UP:
            needs_key_frame = True
        # Packets pile up while RTSP is being opened, and then come with no wait between them.
        if waited > period / 2:
            opening_until = 0.0
        # FFmpeg holds an RTSP frame back until the next one starts, so the last before a stall comes at the timeout.
        is_old = behind > _LATE or now < opening_until or (stall is not None and waited > stall)
        yield packet, Fate.SKIP if needs_key_frame else Fate.DECODE if is_old else Fate.ANSWER
        asked = monotonic()
        behind = min(behind + asked - now, _MOST_BEHIND)
