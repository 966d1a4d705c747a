"""What may be an object's name, and its one canonical spelling."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterable

from edgefsl_runtime.errors import InputError

MAX_NAME_LENGTH = 200
_FORBIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")  # controls, line breaks, surrogates
# What draws nothing, besides blanks and format characters: fillers, joiners and variation selectors.
_BLANK = re.compile(r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\ufe00-\ufe0f\U000e0100-\U000e01ef]")
_SPACING = re.compile(r"(?<!\d) | (?!\d)")  # between digits, a blank tells numbers apart


def clean_name(name: str) -> str:
    """`name` in composed Unicode without outer blanks, so that names that look alike are one object."""
    if not isinstance(name, str):
        raise InputError(f"A name must be text, not {type(name).__name__}.")
    # Decomposed text is up to four times as long, and the first test spares normalising a huge one.
    if len(name) > 4 * MAX_NAME_LENGTH or len(name := unicodedata.normalize("NFC", name).strip()) > MAX_NAME_LENGTH:
        raise InputError(f"A name can have at most {MAX_NAME_LENGTH} characters.")
    if not name:
        raise InputError("A name cannot be empty.")
    if _FORBIDDEN.search(name):
        raise InputError(f"The name {name!r} holds a control character or is not valid Unicode.")
    return name


def new_name(name: str) -> str:
    """`clean_name` for a name that is being given, which has to be visible. One that is stored need not be."""
    if not fold_name(name := clean_name(name)):
        raise InputError("A name needs at least one visible character.")
    return name


def fold_name(name: str) -> str:
    """`name` without its differences of case, width, spacing and invisible characters."""
    if not name.isascii():
        name = _BLANK.sub("", unicodedata.normalize("NFKD", name))
        name = "".join(character for character in name if unicodedata.category(character) != "Cf")
    return _SPACING.sub("", " ".join(name.casefold().split()))


def find_twin(name: str, names: Iterable[str]) -> str | None:
    """One of `names` that is not `name`, but that a reader would take for it."""
    folded = fold_name(name)
    return next((other for other in names if other != name and fold_name(other) == folded), None)


def is_name(value: object) -> bool:
    """Whether a stored value can be a name, or the empty scene's lack of one."""
    return isinstance(value, str) and len(value) <= MAX_NAME_LENGTH and not _FORBIDDEN.search(value)


def describe_owner(name: str | None, *, negative: bool = False) -> str:
    """In words, whose some views are. Those with no name show the empty scene."""
    return (f"what is not {name}" if negative else name) if name else "the empty scene"


def describe_owners(names: Collection[str], *, negative: bool = False) -> str:
    """Several are only counted."""
    return describe_owner(*names, negative=negative) if len(names) == 1 else f"{len(names)} objects"


def no_such_object(name: str, names: Iterable[str]) -> InputError:
    """The error for a name that is not enrolled, with the likeliest one meant."""
    close = difflib.get_close_matches(name, list(names), n=1)
    hint = f"Did you mean {close[0]!r}?" if close else "`edgefsl gallery list` shows the names."
    return InputError(f"No object is called {name!r}. {hint}")
