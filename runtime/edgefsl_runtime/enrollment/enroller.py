"""Putting new views into a gallery, and reporting what that did."""

import logging
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, Protocol

from edgefsl_runtime.classifier.fitting import view_vectors
from edgefsl_runtime.classifier.head import Head
from edgefsl_runtime.classifier.view import PLAIN, View
from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.common.vectors import unit
from edgefsl_runtime.embedding.embedder import Embedder
from edgefsl_runtime.embedding.views import Shot, embed_shots
from edgefsl_runtime.enrollment.head_cache import HeadCache
from edgefsl_runtime.enrollment.reembedding import convert_views
from edgefsl_runtime.enrollment.report import EnrollReport, find_clashes, labels_of, silenced
from edgefsl_runtime.errors import InputError, TwinNameError
from edgefsl_runtime.gallery.calibration import read_calibration
from edgefsl_runtime.gallery.confirmations import CONFIRM, confirmed_digests
from edgefsl_runtime.gallery.identity import ModelIdentity
from edgefsl_runtime.gallery.store import EMPTY_SCENE, Gallery, Member
from edgefsl_runtime.gallery.transfer import open_archive
from edgefsl_runtime.results.names import clean_name, fold_name, new_name, no_such_object

log = logging.getLogger(__name__)

_MOST_CHECKED = 64  # of one name's new views


class ShotSource(Protocol):
    """What one name is taught from. The attributes are as in a report, once the shots have been read."""

    frames: int
    advice: str | None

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
        name = (clean_name if negative else new_name)(name)  # type: ignore[arg-type]
        if negative and name not in (names := self.head_cache.current().head.names):
            raise no_such_object(name, names)
        return Member(name, negative)

    def refuse_twins(self, names: Iterable[str], *, among_them: bool = True) -> None:
        """Raise if a new one of `names` could be taken for an object's name, or for another of them."""
        if new := [name for name in names if not self.gallery.digests(Member(name))]:
            known = {fold_name(name): name for _, name, negative, _ in self.gallery.summaries() if not negative}
            for name in new:
                if (twin := known.get(fold_name(name), name)) != name:
                    raise TwinNameError(name, twin)
                if among_them:
                    known[fold_name(name)] = name

    def enroll(
        self, sources: Sequence[tuple[Member, ShotSource]], *, allow_twin: bool = False, progress: Progress = iter
    ) -> list[EnrollReport]:
        """Enrol all of `sources` as one change, with one fit."""
        if not allow_twin:
            self.refuse_twins(member.name for member, _ in sources if not member.negative)
        if not sources:
            raise InputError("There is nothing to enrol: give at least one object.")
        views = (
            (member, view)
            for member, source in progress(sources)
            for view in embed_shots(source.shots(), self.embedder)
        )
        return self.store(views, sources)

    def merge(self, path: str | os.PathLike[str], *, allow_twin: bool, progress: Progress) -> list[EnrollReport]:
        """Add the views of an archive, or of another gallery, as one change. An empty gallery takes its settings."""
        with open_archive(path) as archive, closing(convert_views(archive, self.identity, self.embedder)) as views:
            if not allow_twin:  # twins inside the archive are two objects already
                self.refuse_twins((each.name for each in archive.objects()), among_them=False)
            calibration = read_calibration(archive, self.embedder.model, self.head_cache.rule)  # or refuses it
            fields, settings = archive.all_fields(), archive.settings()
            reports = self.store(progress(views), verb="import", fields=fields, settings=settings)
        if calibration and self.gallery.settings() != settings:
            log.warning("The file's calibration was left out, since only an empty gallery takes one.")
        return reports

    def store(
        self,
        views: Iterable[tuple[Member, View]],
        sources: Sequence[tuple[Member, ShotSource]] = (),
        *,
        remove: Sequence[tuple[Member, str]] = (),
        verb: str = "enroll",
        fields: Mapping[str, Mapping[str, str]] | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> list[EnrollReport]:
        """Add `views` and `remove` others by digest, as one change, and report on each name that was given views."""
        had: dict[Member, set[str]] = {}
        losers: set[str] = set()  # of views that are now given as negatives
        given: defaultdict[Member, list[str]] = defaultdict(list)

        def noted() -> Iterator[tuple[Member, View]]:
            for member, view in views:
                if member not in had:
                    had[member] = set(self.gallery.digests(member))
                if member.negative and verb != "import":
                    losers.update(each.name for each in self.gallery.owners(view.digest) if not each.negative)
                given[member].append(view.digest)
                yield member, view

        def removals() -> Iterator[tuple[Member, str]]:
            """Read once the views are. A confirmed view that is now taught on purpose comes back as such."""
            yield from remove
            for member in (each for each in given if not each.negative and verb not in (CONFIRM, "import")):
                yield from ((member, each) for each in confirmed_digests(self.gallery, member.name) & {*given[member]})

        origin: Literal["taught", "confirmed"] = "confirmed" if verb == CONFIRM else "taught"
        added = self.gallery.add(
            noted(), self.identity, remove=removals(), verb=verb, origin=origin, fields=fields, settings=settings
        )
        frames: Counter[Member] = Counter()
        skipped: defaultdict[Member, list[str]] = defaultdict(list)
        for member, source in sources:
            frames[member] += source.frames
            skipped[member] += source.skipped
        advice = {member: source.advice for member, source in sources if source.advice}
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
            removed = tuple(name for name in sorted(losers) if not self.gallery.digests(Member(name)))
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
                blocked=None if verb == "import" else self._obstacle(fit.head, member, given[member]),
                removed=removed if member.negative else (),
                advice=advice.get(member),
                **clashes.get(member, {}),
            )
            for member, count in added.items()
        ]

    def _obstacle(self, head: Head, member: Member, digests: list[str]) -> str | None:
        """What contradicts views that were just taught: a negative that covers one, or a name that one still gets."""
        with self.gallery.snapshot():
            owners = [Member(name, negative=True) for name in (member.name, EMPTY_SCENE)]
            negatives = [(owner, digest) for owner in owners for digest in self.gallery.digests(owner)]
            # Another process may have edited the gallery since.
            if not negatives or not (live := sorted(set(digests) & set(self.gallery.digests(member)))):
                return None
            plain = self.gallery.vectors(live[:_MOST_CHECKED], self.identity.dimension)[:, PLAIN]
            if member.negative:
                name = next(
                    (each for each in labels_of(head, plain) if each and member.name in (each, EMPTY_SCENE)), None
                )
                return name and f"A picture is still named {name}. Remove the views of {name} that show the same."
            vectors = self.gallery.vectors([digest for _, digest in negatives], self.identity.dimension)
        if member.name not in head.names:
            return None
        rows = unit(head.space.project(view_vectors(vectors, self.head_cache.rule)))
        lead = (unit(head.space.project(plain)) @ (rows - head.rows[head.names.index(member.name)]).T).max(axis=0)
        owner, digest = negatives[lead.argmax()]
        advice = f"A picture is ruled out by view {digest[:8]} of {owner}. Remove that view if it shows {member.name}."
        return advice if lead.max() > 0 else None
