"""The one object that users learn. Each of its jobs has a file."""

from edgefsl_runtime.recognizer.editing import Editing
from edgefsl_runtime.recognizer.recognising import Recognising
from edgefsl_runtime.recognizer.teaching import Teaching
from edgefsl_runtime.recognizer.verifying import Verifying


class Recognizer(Teaching, Editing, Verifying, Recognising):
    """Learns objects from a few pictures, and names them in photos and streams. Threads may share one.

    An image is a path, a PIL image, or a uint8 (H, W, 3) array in OpenCV's BGR order.
    """
