"""Keeping up with a live stream, whose packets queue in the network while they are not read."""

import enum
from collections.abc import Iterable, Iterator
from time import monotonic

from av.packet import Packet

# Seconds.
_LATE = 0.1  # by which the work on a stream has outrun the stream's own clock
_CATCHING_UP = 1.0  # to try that by decoding alone, before skipping to a key frame
_GIVING_UP = 5.0  # if skipping does not help either, the camera's clock is at fault
_IDLE = 3  # packets in a row that had to be waited for, which shows that none is queued


class Action(enum.Enum):
    """What to do with a packet."""

    ANSWER = enum.auto()
    DECODE = enum.auto()
    """Too old to answer for, but later frames are built on it."""
    SKIP = enum.auto()


def pace(packets: Iterable[Packet], period: float, *, rtsp: bool) -> Iterator[tuple[Packet, Action]]:
    """Each packet of one connection, and what to do with it. The caller does that before it asks for the next.

    Only the caller's own time puts it behind, so a slow network loses no frame.
    `period` is the usual seconds between frames.
    """
    asked = monotonic()
    opening_until = asked + 1 if rtsp else 0.0
    behind, last_stamp, needs_key_frame = 0.0, None, True  # without a key frame, a picture decodes to a grey smear
    idle, late_for = 0, 0.0
    for packet in packets:
        now = monotonic()
        waited = now - asked
        stamp = None if packet.dts is None else float(packet.dts * packet.time_base)
        step = stamp - last_stamp if stamp is not None and last_stamp is not None and stamp > last_stamp else period
        idle = idle + 1 if waited > period / 2 else 0
        if not rtsp:  # the stamps may be made up
            step = max(step, waited)
        elif behind > step:  # the packet was there already, so that wait was for the processor
            behind += waited
        behind, last_stamp = 0.0 if idle >= _IDLE or late_for > _GIVING_UP else max(0.0, behind - step), stamp
        if behind <= _LATE:
            needs_key_frame = needs_key_frame and not packet.is_keyframe
        elif late_for > _CATCHING_UP:
            needs_key_frame = True
        if idle:  # packets pile up while RTSP is being opened, and then come with no wait between them
            opening_until = 0.0
        is_old = behind > _LATE or now < opening_until
        yield packet, Action.SKIP if needs_key_frame else Action.DECODE if is_old else Action.ANSWER
        asked = monotonic()
        # One stall, however long, does not use up the time to catch up in.
        late_for = 0.0 if behind <= _LATE else late_for + min(waited + asked - now, _CATCHING_UP / 2)
        behind += asked - now
