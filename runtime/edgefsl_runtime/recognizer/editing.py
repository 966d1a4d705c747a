"""A recogniser's methods that edit and move its gallery."""

import os

from edgefsl_runtime.common.parallel import Progress
from edgefsl_runtime.enrollment.report import EnrollReport
from edgefsl_runtime.gallery.fields.editing import Edits
from edgefsl_runtime.gallery.fields.sheets import SheetReport, load_sheet, save_sheet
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

    def data(self, name: str) -> dict[str, str]:
        """An object's own fields, such as a SKU and a price."""
        self._require_open()
        return self.gallery.fields(name)

    def set_data(self, name: str, data: Edits | None = None, **fields: str | None) -> None:
        """Set fields of an object, given as a mapping or as keywords. None or "" removes one, and the others stay."""
        self._require_open()
        self.gallery.set_fields({name: {**(data or {}), **fields}})
        self._head_cache.expire()

    def import_data(self, path: str | os.PathLike[str]) -> SheetReport:
        """Set fields from a CSV sheet whose column `name` picks the object, as one change."""
        self._require_open()
        report = load_sheet(self.gallery, path)
        self._head_cache.expire()
        return report

    def export_data(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the sheet that `import_data` reads."""
        self._require_open()
        save_sheet(self.gallery, path, overwrite=overwrite)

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
