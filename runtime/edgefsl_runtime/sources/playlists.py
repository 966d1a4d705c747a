"""Live playlists (HLS), whose frames come in segments of several seconds."""

import time
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from av.packet import Packet

OPTIONS = {
    "live_start_index": "-1",  # the newest segment; players start three behind
    "m3u8_hold_counters": "5",  # looks at an unchanged list, half a segment apart, after which it has stalled
}
_CATCHING_UP = 0.1  # how much faster it plays after it has had to wait
_REMEMBERED = 4096  # packets: over a minute at 60 frames a second


class Playout:
    """Hands packets on at the pace of their stamps, and each only once, over all the connections to one source."""

    def __init__(self) -> None:
        self._played: deque[tuple[int | None, int]] = deque(maxlen=_REMEMBERED)

    def play(self, packets: Iterable["Packet"], period: float) -> Iterator["Packet"]:
        """The packets of one connection. `period` is the usual seconds between them."""
        earlier = set(self._played)
        due = asked = time.monotonic()
        delay, last = 0.0, None
        for packet in packets:
            if (mark := (packet.dts, zlib.crc32(packet))) in earlier:
                continue
            self._played.append(mark)
            now = time.monotonic()
            stamp = None if packet.dts is None else float(packet.dts * packet.time_base)
            step = period if stamp is None or last is None or not 0 < stamp - last < max(1, period) else stamp - last
            gained = min(delay, _CATCHING_UP * step)
            due += step - gained
            # Waiting for a segment puts the rest off, for frames that came in a rush would be dropped.
            lost = max(0.0, now - max(due, asked))
            due, delay, last = due + lost, delay - gained + lost, stamp
            time.sleep(max(0.0, due - now))
            yield packet
            asked = time.monotonic()
