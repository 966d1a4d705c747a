"""Trading ledgers and pictures with the other devices.

Under PREFIX/galleries/NAME, each device retains its whole ledger at ledgers/DEVICE, and each picture is retained at
pictures/DIGEST. So a device that was away reads a few ledgers, and fetches only the pictures that it lacks.
"""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from edgefsl_runtime.enrollment.views import View, embed_shots
from edgefsl_runtime.errors import EdgeFSLError, InputError, SourceError
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.server.broker import Broker, topic_word
from edgefsl_runtime.server.sharing.ledger import Ledger, digests_in, merge, newer, read_ledger, stored_digests
from edgefsl_runtime.server.sharing.messages import parse_ledger, parse_picture, write_ledger

log = logging.getLogger(__name__)

PATIENCE = 2.0
"""Seconds after which a picture that the broker has not sent is asked of the other devices."""
_TICK = 0.25
_ASKED_AT_ONCE = 64  # a broker drops what overflows its queue for one client
_MOST_STAGED = 256


class Exchange:
    """Keeps a recogniser's gallery in step with the shared one called `name`. All the work is on one thread."""

    def __init__(self, recognizer: Recognizer, broker: Broker, name: str) -> None:
        self._recognizer, self._gallery, self._broker, self._name = recognizer, recognizer.gallery, broker, name
        self._root = f"{broker.address.prefix}/galleries/{topic_word(name)}"
        self._lock, self._wake, self._stop = threading.Lock(), threading.Event(), threading.Event()
        self._inbox: dict[str, bytes] = {}  # only the newest message of a topic matters
        self._reconnected = False
        self._own: Ledger = {}
        self._heard: Ledger = {}
        self._revision: str | None = None
        self._staged: dict[str, View] = {}
        self._problem: str | None = None
        self._behind = 0
        self._forget_broker()
        self._thread = threading.Thread(target=self._run, name="edgefsl-sharing", daemon=True)
        broker.route(f"{self._root}/#", self._receive)
        broker.on_connect.append(self._connected)

    def __enter__(self) -> "Exchange":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._wake.set()
        self._thread.join()

    def to_dict(self) -> dict[str, Any]:
        in_step = self._broker.is_connected and self._sent is not None and not self._behind
        return {"name": self._name, "in_step": in_step, "behind": self._behind, "problem": self._problem}

    def _forget_broker(self) -> None:
        self._caught_up = False
        self._sent: bytes | None = None
        self._on_broker: set[str] = set()
        self._asked: dict[str, float] = {}
        self._wanted: set[str] = set()

    def _connected(self) -> None:
        with self._lock:
            self._inbox, self._reconnected = {}, True
        # A broker does not say when it has sent all that it retains, but our own message comes back after that.
        self._broker.subscribe(f"{self._root}/ledgers/+")
        self._broker.subscribe(f"{self._root}/hello/{self._broker.device}")
        self._broker.send(f"{self._root}/hello/{self._broker.device}", "hello")

    def _receive(self, topic: str, payload: bytes) -> None:
        if payload:
            with self._lock:
                self._inbox[topic] = payload
            self._wake.set()

    def _run(self) -> None:
        while True:
            is_last = self._stop.is_set()  # one more round, to send what was taught just before the end
            self._wake.clear()
            try:
                self._step()
                self._problem = None
            except EdgeFSLError as error:
                if self._problem != str(error):
                    log.warning("Sharing is held up: %s", error)
                self._problem, self._revision = str(error), None
                self._stop.wait(PATIENCE)
            if is_last:
                return
            self._wake.wait(_TICK)

    def _step(self) -> None:
        with self._lock:
            inbox, self._inbox = self._inbox, {}
            if self._reconnected:
                self._reconnected = False
                self._forget_broker()
        for topic, payload in inbox.items():
            try:
                self._read(topic, payload)
            except (InputError, SourceError) as error:
                log.warning("Ignored the message at %r: %s.", topic[:200], str(error).rstrip("."))
        changed = self._gallery.database.revision() not in (None, self._revision)
        changed |= self._overdue() != self._wanted
        if self._caught_up and self._broker.is_connected and (inbox or changed or self._sent is None):
            self._look()
            self._take()
            self._give()

    def _read(self, topic: str, payload: bytes) -> None:
        kind, _, subject = topic.removeprefix(f"{self._root}/").partition("/")
        if kind == "hello":
            self._caught_up = True
        elif kind == "ledgers":
            ledger, wanted = parse_ledger(payload)
            self._heard |= newer(ledger, self._heard)
            self._on_broker |= digests_in({key: each for key, each in ledger.items() if each == self._heard[key]})
            self._on_broker -= set(wanted)
        elif kind == "pictures" and subject in self._asked and not self._stop.is_set():
            shot = parse_picture(payload, subject, self._recognizer.model.manifest.size)
            self._staged[subject] = next(embed_shots([shot], self._recognizer.backend))
            self._on_broker.add(subject)

    def _look(self) -> None:
        self._revision = self._gallery.database.revision()
        self._own = read_ledger(self._gallery)
        self._heard |= newer(self._own, self._heard)

    def _take(self) -> None:
        news = newer(self._heard, self._own)
        lacking = digests_in(news) - stored_digests(self._gallery) - self._staged.keys() if news else set()
        self._ask_for(lacking)
        self._wanted = self._overdue()
        # Waiting for pictures that are on their way keeps an enrolment in one piece, for the frames and for undo.
        ready = {key: each for key, each in news.items() if not each.pairing or each.pairing.digest not in lacking}
        if ready and (lacking <= self._wanted or len(self._staged) >= _MOST_STAGED):
            merge(self._gallery, self._recognizer.teacher.identity, ready, self._staged)
            self._staged = {}
            self._look()
        self._behind = len(newer(self._heard, self._own))

    def _ask_for(self, lacking: set[str]) -> None:
        for digest in self._asked.keys() - lacking:
            self._broker.unsubscribe(f"{self._root}/pictures/{digest}")
            del self._asked[digest]
        room = _ASKED_AT_ONCE - len(self._asked) + len(self._overdue())
        for digest in sorted(lacking - self._asked.keys())[:room]:
            self._asked[digest] = time.monotonic()
            self._broker.subscribe(f"{self._root}/pictures/{digest}")

    def _overdue(self) -> set[str]:
        return {digest for digest, asked in self._asked.items() if time.monotonic() - asked >= PATIENCE}

    def _give(self) -> None:
        """Pictures go first, so that a ledger never names one that the broker lacks."""
        message = write_ledger(self._own, self._wanted)
        if not self._send_pictures(digests_in(self._own) - self._on_broker):
            self._sent = None
        elif message != self._sent:
            self._sent = (
                message if self._broker.deliver(f"{self._root}/ledgers/{self._broker.device}", message) else None
            )
        for digest in self._on_broker - digests_in(self._heard):
            if self._sent is not None and self._broker.deliver(f"{self._root}/pictures/{digest}", b""):
                self._on_broker.discard(digest)

    def _send_pictures(self, digests: Iterable[str]) -> bool:
        for digest in digests:
            with suppress(InputError):  # it was erased just now
                if not self._broker.deliver(f"{self._root}/pictures/{digest}", self._gallery.picture(digest)):
                    return False
                self._on_broker.add(digest)
        return True
