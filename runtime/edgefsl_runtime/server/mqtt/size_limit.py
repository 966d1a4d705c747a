"""Finding out how large a message a broker takes. In MQTT 3.1.1 it can only refuse one by hanging up."""

import sys

_ALWAYS_TAKEN = 2000  # bytes; a loss in the middle of so small a message is the network's doing


class SizeLimit:
    def __init__(self) -> None:
        self._forget()

    def _forget(self) -> None:
        self.refused = sys.maxsize
        """Messages of this many bytes, or more, are not to be sent."""
        self._taken, self._suspect = _ALWAYS_TAKEN, 0

    def note_taken(self, size: int) -> None:
        self._taken = max(self._taken, size)

    def note_loss(self, size: int) -> bool:
        """The largest message on its way when the broker hung up, or 0. Whether that may have been the cause.

        Once may be chance, and twice is a limit. After any other loss the broker may be back with other settings.
        """
        if size <= self._taken:
            self._forget()
            return False
        if self._suspect > self._taken:
            self.refused, self._suspect = min(self.refused, self._suspect, size), 0
        else:
            self._suspect = size
        return True
