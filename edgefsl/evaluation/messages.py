"""What training and evaluation say while they work, and when they refuse."""

from collections.abc import Iterable

from tqdm import tqdm


def progress(description: str, *, total: int, show: bool = True) -> tqdm:
    """A bar on standard error, drawn only on a terminal and only if the work takes a while."""
    return tqdm(desc=description, total=total, disable=None if show else True, leave=False, delay=0.5)


def some(items: Iterable[str], *, separator: str = ", ") -> str:
    """The first few items and a count of the rest, for a message of one line."""
    listed = list(items)
    return separator.join(listed[:5]) + (f" (and {len(listed) - 5} more)" if len(listed) > 5 else "")
