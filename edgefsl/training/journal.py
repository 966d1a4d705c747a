"""What a run leaves beside its checkpoint: TensorBoard curves, and until it ends, a file to resume from."""

from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from edgefsl.training.files import check_weights, reading, write_file
from edgefsl.training.loop import Epoch, Progress
from edgefsl.training.methods.method import Method
from edgefsl_runtime.errors import InputError, ModelError


class Journal:
    """Keeps `FILE.pt.resume` and `FILE.pt.logs` for the run that trains `method` with `settings`."""

    def __init__(self, out: Path, method: Method, settings: dict[str, Any]) -> None:
        self.file, self.curves = out.with_name(f"{out.name}.resume"), out.with_name(f"{out.name}.logs")
        self.method, self.settings = method, settings
        self._writer: SummaryWriter | None = None
        self._resumed = False

    def restore(self, *, overwrite: bool) -> Progress | None:
        """Load an unfinished run of the same settings. Any other is an error, unless it may be overwritten."""
        if not self.file.exists():
            return None
        try:
            with reading(self.file, "training state") as saved:
                changed = [name for name, value in self.settings.items() if saved["settings"].get(name, value) != value]
                state = Progress(**saved["progress"])
                for weights in () if changed else filter(None, (saved["state"], state.best_state)):
                    check_weights(self.method, weights)
            if changed:
                differences = ", ".join(changed).replace("_", "-")
                raise ModelError(f"{self.file} holds an unfinished run that differs in {differences}.")
        except ModelError as error:
            if overwrite:
                return None
            raise InputError(f"{error} Only the same command resumes a run; --overwrite starts again.") from None
        self.method.load_state_dict(saved["state"])
        self._resumed = True
        return state

    def record(self, epoch: Epoch, state: Progress) -> None:
        contents = {"settings": self.settings, "state": self.method.state_dict(), "progress": vars(state)}
        write_file(self.file, "training state", contents)
        if self._writer is None:
            if not self._resumed:  # TensorBoard would join an earlier run's curves to these
                for events in self.curves.glob("events.out.tfevents.*"):
                    events.unlink()
            self._writer = SummaryWriter(str(self.curves))
        self._writer.add_scalar(f"{epoch.stage}/loss", epoch.loss, epoch.number)
        if epoch.validation is not None:
            self._writer.add_scalar(f"{epoch.stage}/validation", epoch.validation, epoch.number)
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
