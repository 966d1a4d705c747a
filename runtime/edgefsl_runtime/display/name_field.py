"""A text field for an object's name. OpenCV's window loses capitals and fast keys, and has no input method.

It is Tk's, in a process of its own that runs this file: the picture goes on, and two toolkits never share a loop.
"""

import json
import subprocess
import sys

TITLE = "edgefsl name"


class NameField:
    """A small window that is open until Enter or Esc."""

    def __init__(self, question: str, text: str = "") -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-I", __file__, json.dumps([question, text])],
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    @property
    def is_open(self) -> bool:
        return self._process.poll() is None

    def answer(self) -> str | None:
        """Once it has closed: the text, or None if it was cancelled. `OSError` if it could not open."""
        typed, _ = self._process.communicate()
        if self._process.returncode:
            raise OSError("Tk cannot open a window")
        return json.loads(typed)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()


def _ask(question: str, text: str) -> str | None:
    import tkinter
    from tkinter import ttk

    def keep(event: object = None) -> None:
        kept.append(entry.get())
        root.destroy()

    kept: list[str] = []
    root = tkinter.Tk()
    root.title(TITLE)
    root.attributes("-topmost", True)
    ttk.Label(root, text=question, wraplength=480).pack(anchor="w", padx=12, pady=(12, 4))
    entry = ttk.Entry(root, width=40, font=("TkTextFont", 14))
    entry.insert(0, text)
    entry.pack(fill="x", padx=12, pady=(0, 12))
    root.bind("<Return>", keep)
    root.bind("<KP_Enter>", keep)
    root.bind("<Escape>", lambda event: root.destroy())
    root.wait_visibility()
    entry.focus_force()
    root.mainloop()
    return kept[0] if kept else None


if __name__ == "__main__":
    print(json.dumps(_ask(*json.loads(sys.argv[1]))))
