"""From the answers to labelled photos to a calibration, or to the reason why they cannot give one."""

from numbers import Real

from edgefsl_runtime.errors import InputError
from edgefsl_runtime.gallery.calibration import Calibration
from edgefsl_runtime.verification.bound import THRESHOLDS, Tally, fewest_names
from edgefsl_runtime.verification.labelled import Answered
from edgefsl_runtime.verification.report import tally

LOWEST_BOUND, HIGHEST_BOUND = 0.01, 50


def check_bound(max_wrong: float) -> float:
    if not (isinstance(max_wrong, Real) and LOWEST_BOUND <= max_wrong <= HIGHEST_BOUND):
        raise InputError(
            f"The share of wrong names is in percent, from {LOWEST_BOUND} to {HIGHEST_BOUND}, not {max_wrong!r}."
        )
    return float(max_wrong)


def find_calibration(answered: Answered, max_wrong: float) -> Calibration:
    """Raises `InputError` if the photos cannot show that at most `max_wrong` percent of the names are wrong."""
    outcomes, notes = [each for each in answered.outcomes if not each.is_a_view], list(answered.notes)
    views = len({each.source for each in answered.outcomes if each.is_a_view})
    if views == answered.photos:
        raise InputError("The gallery was taught from these very photos, so they prove nothing. Take new ones.")
    if views:
        notes.append(f"Left out {views} photos from which the gallery was taught.")
    counts = tally(outcomes, answered.photos - views)
    if (index := counts.certify(max_wrong)) is None:
        raise InputError("\n".join([f"{_shortfall(counts, max_wrong)} Nothing was changed.", *notes]))
    if answered.scenes:
        notes.append("The bound takes the objects in one photo for independent, so use many different scenes.")
    elif all(each.is_taught for each in outcomes):
        notes.append("No photo shows an untaught thing, so the bound holds only while all that is shown is taught.")
    named, wrong = int(counts.named[index]), int(counts.wrong[index])
    return Calibration(max_wrong, float(THRESHOLDS[index]), counts.size, named, wrong, notes=tuple(notes))


def _shortfall(counts: Tally, max_wrong: float) -> str:
    bound = f"at most {max_wrong:g}% of the names are wrong"
    if needed := counts.size_needed(max_wrong):
        text = f"{counts.size} photos are too few to show that {bound}. About {needed} like them would do."
    elif counts.size < fewest_names(max_wrong):
        text = (
            f"{counts.size} photos are too few to show that {bound}. "
            f"It takes at least {fewest_names(max_wrong)} that get their name, and more if any gets a wrong one."
        )
    else:
        text = (
            f"These {counts.size} photos cannot show that {bound}: too few of them get a sure and right name. "
            "Run a test, and add views of the objects that fail."
        )
    return f"{text} They are enough for a bound of {tightest}%." if (tightest := counts.tightest_bound()) else text
