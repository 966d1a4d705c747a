"""The errors edgefsl raises. Each message names the cause and, where there is one, the remedy."""


class EdgeFSLError(Exception):
    """Base of every error that edgefsl raises on purpose."""


class InputError(EdgeFSLError, ValueError):
    """An argument, name or image that cannot be used."""


class SourceError(EdgeFSLError):
    """A photo, video, camera or stream that cannot be read, or a video that cannot be written."""


class ModelError(EdgeFSLError):
    """A model that cannot be found, loaded or exported."""


class DeviceError(EdgeFSLError):
    """A device that is missing or gives wrong results."""


class GalleryError(EdgeFSLError):
    """A gallery that cannot be opened or changed."""
