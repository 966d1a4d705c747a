"""The errors edgefsl raises. Each message names the cause and, where there is one, the remedy."""


class EdgeFSLError(Exception):
    """Base of every error that edgefsl raises on purpose."""


class InputError(EdgeFSLError, ValueError):
    """An argument, name or image that cannot be used."""


class TwinNameError(InputError):
    """A new name that a reader would take for `twin`, such as Banana beside banana."""

    def __init__(self, name: str, twin: str) -> None:
        super().__init__(name, twin)
        self.name, self.twin = name, twin
        self.warning = f"{name!r} is nearly the same name as {twin!r}. Use that spelling if it is the same object."

    def __str__(self) -> str:
        return f"{self.warning} If it is another, give --allow-twin, or in Python allow_twin=True."


class SourceError(EdgeFSLError):
    """A photo, video, camera or stream that cannot be read, or a video that cannot be written."""


class ModelError(EdgeFSLError):
    """A model that cannot be found, loaded or exported."""


class DeviceError(EdgeFSLError):
    """A device that is missing or gives wrong results."""


class GalleryError(EdgeFSLError):
    """A gallery that cannot be opened or changed."""
