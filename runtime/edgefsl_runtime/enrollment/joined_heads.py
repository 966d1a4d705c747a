"""Fitting a cascade's joined head behind the scenes, so that teaching never waits for the large network."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from operator import itemgetter

import numpy as np

from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.joining import LargeRows, fit_joined_head, join_support
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import SupportSet
from edgefsl_runtime.classifier.view import DECOYS, PLAIN
from edgefsl_runtime.common.memory import release_freed_memory
from edgefsl_runtime.embedding.cascade import Cascade
from edgefsl_runtime.embedding.views import Shot, row_images
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.large_rows import LargeRowStore, RowKey
from edgefsl_runtime.gallery.ledger import Pairing
from edgefsl_runtime.gallery.store import Gallery

log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 4  # after which they are stored, and a newer gallery or `close` is noticed
_WORTH_A_WORD = 30  # rows


class JoinedHeads:
    """Works for one state of the gallery at a time, in a thread, and gives it up as soon as there is a newer one."""

    def __init__(self, gallery: Gallery, cascade: Cascade) -> None:
        self._gallery, self._cascade = gallery, cascade
        self._store = LargeRowStore(gallery.database, cascade.large.model)
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-join")
        self._rows: dict[RowKey, np.ndarray] = {}
        self._latest: Head | None = None

    def close(self) -> None:
        self._latest = None
        self._worker.shutdown()

    def attach(self, head: Head, taught: SupportSet, pairings: Sequence[Pairing], rule: Rule) -> Head:
        """`head`, with the promise of its joined head. It was fitted on `taught`, whose views are `pairings`."""
        self._latest = head
        if not head.names:
            return head
        joined: Future[Head | None] = self._worker.submit(self._fit, head, taught, pairings, rule)
        return replace(head, joined=joined, always_joined=rule.metric is None or rule.threshold is not None)

    def _fit(self, head: Head, taught: SupportSet, pairings: Sequence[Pairing], rule: Rule) -> Head | None:
        if head is not self._latest:
            return None
        views: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
        for name, negative, digest in pairings:
            views[name, bool(negative)].append(digest)
        plain = {member: [(digest, PLAIN) for digest in digests] for member, digests in views.items()}
        decoys = {name: [(views[name, False][0], row) for row in DECOYS] for name in head.names}
        if not self._gather(set(itertools.chain(*plain.values(), *decoys.values())), head):
            return None

        def stack(keys: list[RowKey]) -> np.ndarray:
            return np.stack([self._rows[key] for key in keys])

        objects = {name: LargeRows(stack(plain[name, False]), stack(decoys[name])) for name in head.names}
        negatives = {name: LargeRows(rows := stack(plain[name or "", True]), rows[0]) for name in taught.negatives}
        joined = fit_joined_head(join_support(taught, objects, negatives), self._cascade.small.model, rule)
        release_freed_memory()
        return joined

    def _gather(self, wanted: set[RowKey], head: Head) -> bool:
        """Have just the `wanted` rows in memory. False if the gallery has moved on from `head` before that."""
        self._rows = {key: self._rows[key] for key in wanted & self._rows.keys()}
        self._rows |= self._store.read(wanted - self._rows.keys())
        missing = sorted(wanted - self._rows.keys())
        if len(missing) >= _WORTH_A_WORD:
            log.info("The large network has %d pictures of the gallery to embed, once.", len(missing))
        pictures = self._pictures(missing)
        while head is self._latest and (batch := dict(itertools.islice(pictures, _ROWS_AT_ONCE))):
            rows = dict(zip(batch, self._cascade.embed_large(list(batch.values())), strict=True))
            self._rows |= rows
            self._store.write(rows)
        return head is self._latest and wanted <= self._rows.keys()

    def _pictures(self, keys: list[RowKey]) -> Iterator[tuple[RowKey, np.ndarray]]:
        """They are made from the stored JPEGs, so it does not matter which process embeds them, or when."""
        for digest, own in itertools.groupby(keys, itemgetter(0)):
            try:
                jpeg = self._gallery.picture(digest)
            except InputError:  # purged in the meantime
                return
            images = row_images(Shot.from_jpeg(jpeg, self._cascade.small.model.manifest.size), jpeg)
            yield from ((key, images[key[1]]) for key in own)
