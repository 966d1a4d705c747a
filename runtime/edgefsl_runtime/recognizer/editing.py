"""A recogniser's methods that edit and move its gallery."""

import os

from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.gallery.transfer import export_gallery
from edgefsl_runtime.recognizer.base import RecognizerBase
from edgefsl_runtime.results.names import clean_name


class Editing(RecognizerBase):
    def forget(self, name: str, *, purge: bool = False) -> None:
        """Remove an object. `undo` brings it back, unless `purge` has erased its pictures."""
        self._require_open()
        self.gallery.forget(clean_name(name), purge=purge)
        self._head_cache.expire()

    def rename(self, old: str, new: str, *, merge: bool = False) -> None:
        self._require_open()
        self.gallery.rename(old, new, merge=merge)
        self._head_cache.expire()

    def undo(self) -> str | None:
        """Take the gallery's last change back, and describe it."""
        self._require_open()
        undone = self.gallery.undo()
        self._head_cache.expire()
        return undone

    def redo(self) -> str:
        """Bring back what `undo` took last, and describe it."""
        self._require_open()
        redone = self.gallery.redo()
        self._head_cache.expire()
        return redone

    def export_gallery(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> int:
        """Write the objects to one file, and return how many there are."""
        self._require_open()
        return export_gallery(self.gallery, path, overwrite=overwrite)

    def import_gallery(
        self, path: str | os.PathLike[str], *, allow_twin: bool = False, progress: Progress = iter
    ) -> list[EnrollReport]:
        """Merge in the objects of an exported file, whichever model it was made with."""
        self._require_open()
        return self._enroller.merge(path, allow_twin=allow_twin, progress=progress)
