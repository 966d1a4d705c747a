"""Putting new views into a gallery, and reporting what that did."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Protocol

from edgefsl_runtime.classifier.view import View
from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.enrollment.head_cache import HeadCache
from edgefsl_runtime.enrollment.reembedding import convert_views
from edgefsl_runtime.enrollment.report import EnrollReport, find_clashes, silenced
from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Gallery, Member
from edgefsl_runtime.gallery.transfer import open_archive
from edgefsl_runtime.results.names import clean_name, no_such_object


class ShotSource(Protocol):
    """What one name is taught from. `frames` and `skipped` are as in a report, once the shots have been read."""

    frames: int

    @property
    def skipped(self) -> Sequence[str]: ...

    def shots(self) -> Iterable[Shot]: ...


@dataclass(frozen=True)
class Enroller:
    gallery: Gallery
    embedder: Embedder
    identity: ModelIdentity
    head_cache: HeadCache

    @property
    def size(self) -> int:
        return self.embedder.model.manifest.size

    def member(self, name: str | None, *, negative: bool = False) -> Member:
        """Whose views are meant. Only a name that can be given has negatives, and None is the empty scene."""
        if name is None and negative:
            return Member(EMPTY_SCENE, negative=True)
        name = clean_name(name)  # type: ignore[arg-type]
        if negative and name not in (names := self.head_cache.current().head.names):
            raise no_such_object(name, names)
        return Member(name, negative)

    def enroll(self, sources: Sequence[tuple[Member, ShotSource]], *, progress: Progress = iter) -> list[EnrollReport]:
        """Enrol all of `sources` as one change, with one fit."""
        if not sources:
            raise InputError("There is nothing to enrol: give at least one object.")
        views = (
            (member, view)
            for member, source in progress(sources)
            for view in embed_shots(source.shots(), self.embedder)
        )
        return self.store(views, sources)

    def merge(self, path: str | os.PathLike[str], *, progress: Progress) -> list[EnrollReport]:
        """Add the views of an archive, or of another gallery, as one change."""
        with open_archive(path) as archive, closing(convert_views(archive, self.identity, self.embedder)) as views:
            return self.store(progress(views), verb="import")

    def store(
        self,
        views: Iterable[tuple[Member, View]],
        sources: Sequence[tuple[Member, ShotSource]] = (),
        verb: str = "enroll",
    ) -> list[EnrollReport]:
        """Add `views` as one change, and report on each name."""
        had: dict[Member, set[str]] = {}

        def noted() -> Iterator[tuple[Member, View]]:
            for member, view in views:
                if member not in had:
                    had[member] = set(self.gallery.digests(member))
                yield member, view

        added = self.gallery.add(noted(), self.identity, verb=verb)
        frames: Counter[Member] = Counter()
        skipped: defaultdict[Member, list[str]] = defaultdict(list)
        for member, source in sources:
            frames[member] += source.frames
            skipped[member] += source.skipped
        fit = self.head_cache.refresh()
        indices = {Member(name): index for index, name in enumerate(fit.head.names)}
        competing = [member for member in added if member in indices]
        clashes = dict(zip(competing, find_clashes(fit, [indices[member] for member in competing]), strict=True))
        if negatives := [member for member in added if member.negative]:
            names = silenced(fit.head, fit.evidence.probes)
            for member in negatives:
                clashes[member] = {"at_risk": tuple(name for name in names if member.name in (name, EMPTY_SCENE))}
        with self.gallery.snapshot():
            has = {member: self.gallery.digests(member) for member in added}
        return [
            EnrollReport(
                name=member.name or None,
                views=count,
                shots=len(has[member]),
                frames=frames[member] or count,
                is_new=len(has[member]) == count,
                skipped=tuple(skipped[member]),
                negative=member.negative,
                kept=tuple(digest for digest in has[member] if digest not in had[member]),
                **clashes.get(member, {}),
            )
            for member, count in added.items()
        ]
