"""Trading ledgers and pictures with the other devices.

Under PREFIX/galleries/NAME, each device retains its ledger at ledgers/DEVICE, ledgers/DEVICE.1 and so on, and each
picture is retained at pictures/DIGEST. So a device that was away reads the ledgers, and fetches only what it lacks.
"""

import itertools
import logging
import re
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from edgefsl_runtime.classifier.view import View
from edgefsl_runtime.embedding.views import embed_shots
from edgefsl_runtime.errors import EdgeFSLError, InputError, SourceError
from edgefsl_runtime.gallery.ledger import Ledger, digests_in, newer
from edgefsl_runtime.recognizer import Recognizer
from edgefsl_runtime.results.names import describe_owners
from edgefsl_runtime.server.mqtt.address import topic_word
from edgefsl_runtime.server.mqtt.connection import GOODBYE, MqttClient, Undelivered
from edgefsl_runtime.server.mqtt.sync.messages import parse_ledger, parse_picture, write_ledger
from edgefsl_runtime.server.mqtt.sync.pages import revise

log = logging.getLogger(__name__)

PATIENCE = 2.0
"""Seconds of silence after which pictures that the broker has not sent are asked of the other devices."""
_TICK = 0.25
_ASKED_AT_ONCE = 64  # a broker drops what overflows its queue for one client
_MOST_STAGED = 256
_MOST_WANTED = 4096
_BYTES_A_WISH = 35
_MOST_HELLOS = 5


class Exchange:
    """Keeps a recogniser's gallery in step with the shared one called `name`. All the work is on one thread."""

    def __init__(self, recognizer: Recognizer, broker: MqttClient, name: str) -> None:
        self._recognizer, self._gallery, self._broker, self._name = recognizer, recognizer.gallery, broker, name
        self._root = f"{broker.address.prefix}/galleries/{topic_word(name)}"
        self._lock, self._wake, self._stop = threading.Lock(), threading.Event(), threading.Event()
        self._deadline = float("inf")
        self._inbox: dict[str, bytes] = {}  # only the newest message of a topic matters
        self._reconnected = False
        self._own: Ledger = {}
        self._heard: Ledger = {}
        self._revision: str | None = None
        self._staged: dict[str, View] = {}
        self._problem: str | None = None
        self._too_large: set[str] = set()
        self._held_back: str | None = None
        self._behind = 0
        self._forget_broker()
        self._thread = threading.Thread(target=self._run, name="edgefsl-sharing", daemon=True)
        broker.route(f"{self._root}/#", self._receive)
        broker.on_connect.append(self._connected)

    def __enter__(self) -> "Exchange":
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._deadline = time.monotonic() + GOODBYE  # what is not sent by then goes out at the next start
        self._stop.set()
        self._wake.set()
        self._thread.join()

    def to_dict(self) -> dict[str, Any]:
        in_step = self._broker.is_connected and self._given and not (self._behind or self._held_back)
        problem = self._problem or self._held_back
        return {"name": self._name, "in_step": in_step, "behind": self._behind, "problem": problem}

    def _forget_broker(self) -> None:
        self._caught_up = False
        self._hellos = 0
        self._given = False
        self._pages: dict[int, Ledger] = {}  # ours, as the broker holds them
        self._on_broker: set[str] = set()
        self._asked: set[str] = set()
        self._wanted: set[str] = set()
        self._wanted_sent: list[str] | None = None
        self._wanted_by_others: set[str] = set()
        self._silent_since = -PATIENCE

    def _connected(self) -> None:
        with self._lock:
            self._inbox, self._reconnected = {}, True
        self._wake.set()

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
        is_silent = time.monotonic() - self._silent_since >= PATIENCE
        for topic, payload in inbox.items():
            try:
                self._read(topic, payload)
            except (InputError, SourceError) as error:
                log.warning("Ignored the message at %r: %s.", topic[:200], str(error).rstrip("."))
        if not self._broker.is_connected:
            return
        if not self._caught_up:
            if is_silent and not inbox:
                self._greet()
            return
        overdue = self._asked - self._wanted if is_silent and self._asked.isdisjoint(self._staged) else set()
        self._wanted |= overdue
        changed = self._revision is None or self._gallery.revision() not in (None, self._revision)
        if changed:
            self._look()
        if inbox or changed or overdue or not self._given:
            self._take()
            self._given = False
            with suppress(Undelivered):
                self._give()
                self._given = True

    def _greet(self) -> None:
        """A broker does not say when it has sent all that it retains, but our own message comes back after that."""
        hello = f"{self._root}/hello/{self._broker.device}"
        if not self._hellos:
            self._broker.subscribe(f"{self._root}/ledgers/+")
            self._broker.subscribe(hello)
        self._broker.send(hello, "hello")  # again and again, as a queue that is full of events drops it
        self._hellos, self._silent_since = self._hellos + 1, time.monotonic()
        if self._hellos > _MOST_HELLOS:
            raise EdgeFSLError(f"The broker passes on nothing under {self._root}/. Let this account read and write it.")

    def _read(self, topic: str, payload: bytes) -> None:
        kind, _, subject = topic.removeprefix(f"{self._root}/").partition("/")
        if kind == "hello":
            self._caught_up = True
        elif kind == "ledgers":
            ledger, wanted = parse_ledger(payload)
            self._heard |= newer(ledger, self._heard)
            self._on_broker |= digests_in({key: each for key, each in ledger.items() if each == self._heard[key]})
            self._wanted_by_others.update(wanted)
            if own := re.fullmatch(rf"{self._broker.device}(?:\.([1-9][0-9]{{0,5}}))?", subject):
                self._pages[int(own[1] or 0)] = ledger
        elif kind == "pictures" and subject in self._asked and not self._stop.is_set():
            shot = parse_picture(payload, subject, self._recognizer.model.manifest.size)
            self._staged[subject] = next(embed_shots([shot], self._recognizer.embedder))
            self._on_broker.add(subject)
            self._silent_since = time.monotonic()

    def _look(self) -> None:
        self._revision = self._gallery.revision()
        self._own = self._gallery.read_ledger(self._heard)
        self._heard |= newer(self._own, self._heard)

    def _take(self) -> None:
        news = newer(self._heard, self._own)
        lacking = digests_in(news) - self._staged.keys()
        lacking -= self._gallery.stored_digests() if lacking else set()
        self._ask_for(lacking, news)
        # Waiting for pictures that are on their way keeps an enrolment in one piece, for the frames and for undo.
        if lacking <= self._wanted or len(self._staged) >= _MOST_STAGED:
            ready = {key: each for key, each in news.items() if not each.pairing or each.pairing.digest not in lacking}
            if ready:
                self._gallery.merge_ledger(ready, self._staged, self._recognizer.identity)
                self._staged = {}
                self._look()
                news = newer(news, self._own)
        self._behind = sum(not each.field for each in news.values())  # a field may wait for its object for ever

    def _ask_for(self, lacking: set[str], news: Ledger) -> None:
        for digest in self._asked - lacking:
            self._broker.unsubscribe(f"{self._root}/pictures/{digest}")
        self._asked &= lacking
        self._wanted &= lacking
        # By name, so that a large gallery arrives object by object.
        pairings = sorted(entry.pairing for entry in news.values() if entry.pairing)
        unasked = (each.digest for each in pairings if each.digest in lacking and each.digest not in self._asked)
        for digest in itertools.islice(unasked, _ASKED_AT_ONCE - len(self._asked - self._wanted)):
            self._asked.add(digest)
            self._broker.subscribe(f"{self._root}/pictures/{digest}")
            self._silent_since = time.monotonic()

    def _give(self) -> None:
        """Pictures go first, so that a ledger names only those that the broker has, or will not take."""
        self._on_broker -= self._wanted_by_others | self._too_large
        self._wanted_by_others, too_large = set(), set[str]()
        for topic in self._deliver(self._pictures(digests_in(self._own) - self._on_broker, too_large)):
            self._on_broker.add(topic.rpartition("/")[2])
        self._too_large = too_large
        names = {it.name for entry in self._own.values() if (it := entry.pairing) and it.digest in too_large}
        lacking = f"{len(too_large)} of the pictures of {describe_owners(names)}" if too_large else None
        ledger, room = f"ledgers/{self._broker.device}", self._broker.size_limit.refused // 2
        for number, page in revise(self._pages, self._own, room).items():
            if list(self._deliver([(f"{ledger}.{number}" if number else ledger, write_ledger(page))])):
                self._pages[number] = page
            else:
                lacking = "some changes"
        self._note_held_back(lacking)
        if (wanted := sorted(self._wanted)[: min(_MOST_WANTED, room // _BYTES_A_WISH)]) != self._wanted_sent:
            list(self._deliver([(f"{ledger}.wanted", write_ledger({}, wanted) if wanted else b"")]))
            self._wanted_sent = wanted
        for topic in self._deliver((f"pictures/{each}", b"") for each in self._on_broker - digests_in(self._heard)):
            self._on_broker.discard(topic.rpartition("/")[2])

    def _pictures(self, digests: set[str], too_large: set[str]) -> Iterator[tuple[str, bytes]]:
        for digest in sorted(digests):
            with suppress(InputError):  # it was erased just now
                if len(picture := self._gallery.picture(digest)) >= self._broker.size_limit.refused:
                    too_large.add(digest)
                yield f"pictures/{digest}", picture

    def _note_held_back(self, lacking: str | None) -> None:
        refusal = f"The broker refuses messages of {self._broker.size_limit.refused // 1000} kB"
        problem = lacking and f"{refusal}, so other devices lack {lacking}. Raise its limit to 2 MB, and restart it."
        if problem and problem != self._held_back:
            log.warning("%s", problem)
        self._held_back = problem

    def _deliver(self, messages: Iterable[tuple[str, bytes]]) -> Iterator[str]:
        placed = ((f"{self._root}/{topic}", payload) for topic, payload in messages)
        return self._broker.deliver(placed, give_up=lambda: time.monotonic() > self._deadline)
