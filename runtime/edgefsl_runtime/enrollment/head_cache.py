"""Keeping a head in step with a gallery that other threads and processes change."""

import logging
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

import numpy as np

from edgefsl_runtime.classifier.fitting import Fit, attend, fit_head
from edgefsl_runtime.classifier.rule import Rule
from edgefsl_runtime.classifier.support_set import ClassSummary, SupportSet, plan_sample
from edgefsl_runtime.classifier.view import PLAIN
from edgefsl_runtime.common.memory import release_freed_memory
from edgefsl_runtime.embedding.cascade import Cascade
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.enrollment.joined_heads import JoinedHeads
from edgefsl_runtime.enrollment.reembedding import update_recipe
from edgefsl_runtime.gallery.calibration import Calibration, read_calibration
from edgefsl_runtime.gallery.database import OverwrittenError
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.schema import Damage
from edgefsl_runtime.gallery.store import Gallery, Member

log = logging.getLogger(__name__)


class HeadCache:
    """Fits a head again when the gallery has changed. What it has read is kept by content, and never read twice."""

    def __init__(
        self, gallery: Gallery, embedder: Embedder, identity: ModelIdentity, rule: Rule, cascade: Cascade | None = None
    ) -> None:
        self._gallery, self._embedder, self._identity, self.rule = gallery, embedder, identity, rule
        self._chosen = rule
        self.calibration: Calibration | None = None
        """As of the last fit, like `rule`, which takes its operating point from it."""
        update_recipe(gallery, identity, embedder)
        self._joined_heads = cascade and JoinedHeads(gallery, cascade)
        self._lock = threading.Lock()
        self._background = ThreadPoolExecutor(1, thread_name_prefix="edgefsl-refit")
        self._pending: Future[Fit] | None = None
        self._state: tuple[str, Fit] | None = None
        self._fitted: tuple[object, Fit] | None = None  # with what it was fitted to, which fields are no part of
        self._summaries: dict[tuple[str, str], ClassSummary] = {}
        self._views: dict[tuple[str, int], np.ndarray] = {}
        self._generated: dict[str, np.ndarray] = {}

    def close(self) -> None:
        self._background.shutdown()
        if self._joined_heads:
            self._joined_heads.close()

    def expire(self) -> None:
        """After a write of this process's own: the next answer shows it, even if the gallery is busy just then."""
        with self._lock:
            self._state = None

    def current(self, *, wait: bool = True) -> Fit:
        """The fit for the gallery as it is. Without `wait`, the old one serves while the new one is made."""
        state, pending = self._state, self._pending
        if pending is not None and pending.done():
            self._pending = None
            pending.result()  # raises what went wrong in the background
            return self.current(wait=wait)
        if state is not None and self._gallery.revision() in (None, state[0]):
            return state[1]
        if wait or state is None:
            return self.refresh()
        self._pending = pending or self._background.submit(self.refresh)
        return state[1]

    def refresh(self) -> Fit:
        """The fit for the gallery as it is, after any write that is under way."""
        with self._lock:
            while True:
                with suppress(OverwrittenError):  # the next try waits until the copy is whole
                    return self._refit()

    def _refit(self) -> Fit:
        update_recipe(self._gallery, self._identity, self._embedder)
        with self._gallery.snapshot() as revision:
            if self._state is not None and self._state[0] == revision:
                return self._state[1]
            self._gallery.require_model(self._identity)
            self._follow(read_calibration(self._gallery, self._embedder.model, self._chosen))
            basis, data = (self._gallery.summaries(), self.rule), self._gallery.all_fields()
            if self._fitted is not None and self._fitted[0] == basis:
                return self._publish(revision, self._fitted[1], data)
            taught, pairings = self._read(), self._gallery.pairings() if self._joined_heads else []
        fit = fit_head(taught, self._embedder.model, self.rule, lambda summary: self._generated[summary.key])
        if self._joined_heads:
            fit = replace(fit, head=self._joined_heads.attach(fit.head, taught, pairings, self.rule))
        self._fitted = (basis, fit)
        fit = self._publish(revision, fit, data)
        release_freed_memory()
        return fit

    def _publish(self, revision: str, fit: Fit, data: dict[str, dict[str, str]]) -> Fit:
        self._state = (revision, replace(fit, head=replace(fit.head, data=data)))
        return self._state[1]

    def _follow(self, calibration: Calibration | None) -> None:
        if calibration and calibration.stale and not calibration.overridden and calibration != self.calibration:
            log.warning("%s", calibration)
        self.calibration, self.rule = calibration, calibration.applied_to(self._chosen) if calibration else self._chosen

    def _read(self) -> SupportSet:
        listed = self._gallery.summaries()
        negatives = [(name, key, shots) for key, name, negative, shots in listed if negative]
        counts = {(key, name): shots for key, name, negative, shots in listed if not negative}
        new = [each for each in counts if each not in self._summaries]
        stored = self._gallery.summary_vectors((name for _, name in new), self._identity.dimension)
        known = self._summaries | {
            (key, name): ClassSummary(name, key, counts[key, name], vectors)
            for (key, name), vectors in zip(new, stored, strict=True)
        }
        summaries = {each: known[each] for each in counts}
        objects = list(summaries.values())
        views: dict[tuple[str, int], np.ndarray] = {}

        def read_views(member: Member, key: str, count: int) -> np.ndarray:
            kept = self._views.get((key, count))
            views[key, count] = self._read_views(member, count) if kept is None else kept
            return views[key, count]

        taught = SupportSet(
            objects,
            [read_views(Member(each.name), each.key, count) for each, count in plan_sample(objects)],
            {name or None: read_views(Member(name, negative=True), key, shots) for name, key, shots in negatives},
            self._gallery.outlined(),
        )
        # Most recognisers never see a change, so the views are kept only from the second fit on.
        self._summaries, self._views = summaries, views if self._summaries else {}
        if self.rule.attention:
            self._generated = {each.key: self._generate(each) for each in objects}
        return taught

    def _read_views(self, member: Member, count: int) -> np.ndarray:
        if len(digests := self._gallery.digests(member)) < count:
            raise Damage("an object has lost views")
        return self._gallery.vectors(digests[:count], self._identity.dimension)

    def _generate(self, summary: ClassSummary) -> np.ndarray:
        if summary.key in self._generated:
            return self._generated[summary.key]
        return attend(self._embedder.model, self._read_views(Member(summary.name), summary.shots)[:, PLAIN])
