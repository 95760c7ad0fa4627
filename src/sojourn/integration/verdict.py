"""Whether an integral can be trusted, in plain sentences."""

import warnings
from collections.abc import Iterator

import numpy as np

from sojourn.integration.adapt import Adapter
from sojourn.integration.checks import checked
from sojourn.integration.integrand import Integrand
from sojourn.integration.run import PlannedRun, Run, Tolerance
from sojourn.support.errors import ConvergenceWarning
from sojourn.support.estimate import Estimate
from sojourn.support.text import listing

# On fewer points than this, the tail is too short to check.
LEAST_JUDGED = 100


def judge(run: Run, tolerance: Tolerance, adapter: Adapter | None, quiet: bool) -> Estimate:
    """With `quiet`, a missed tolerance is no cause for a warning: the user fixed the effort."""
    doubts = list(_doubts(run, tolerance(run)))
    if adapter and adapter.unfinished and isinstance(run, PlannedRun) and run.plan.learned:
        doubts.append("The budget ended before the search for peaks did. Allow more samples.")
    bounded = (run.mass > 0) & ~run.diverges(tolerance(run))
    problems = doubts + list(_imprecision(run, np.where(bounded, tolerance(run), np.inf)))
    if doubts or (problems and not quiet):
        warnings.warn(" ".join(problems), ConvergenceWarning, stacklevel=4)
    shape = run.integrand.shape or ()
    value, error = (
        run.value,
        np.where(bounded, run.error, np.inf),
    )
    return Estimate(
        value=value.reshape(shape) if shape else float(value[0]),
        error=error.reshape(shape) if shape else float(error[0]),
        evaluations=run.integrand.evaluations,
        converged=not problems,
        problems=tuple(problems),
        notes=tuple(_notes(run, adapter is not None and adapter.search.scarce)),
    )


def of_empty_region(integrand: Integrand) -> Estimate:
    with np.errstate(all="ignore"):
        result = integrand.function(np.tile(integrand.axes.origin.T, (2, 1)))
    zero = np.zeros(checked(result, 2, integrand.name).shape[1:])[()]
    note = "A lower bound equals its upper bound, so the region is empty."
    return Estimate(value=zero, error=zero, evaluations=2, converged=True, notes=(note,))


def _for(run: Run, components: np.ndarray) -> str:
    """' for value[0] and value[3]', or nothing if the result is a scalar."""
    names = [run.integrand.component(index) for index in components.nonzero()[0]]
    return f" for {listing(names)}" if run.integrand.shape else ""


def _doubts(run: Run, tolerance: np.ndarray) -> Iterator[str]:
    """Reasons why the error itself may be wrong."""
    if (overflow := ~np.isfinite(run.error)).any():
        yield f"The sum overflowed{_for(run, overflow)}. Rescale the integrand or its coordinates."
    if (zero := run.mass == 0).any():
        yield (
            f"Every value was zero{_for(run, zero)}, so a narrow peak may have been missed. "
            "If there is one, narrow the bounds around it."
        )
    if (divergent := run.diverges(tolerance)).any():
        stranded = run.stranded()
        axis, end = np.unravel_index(stranded.argmax(), stranded.shape)
        yield (
            f"The mass{_for(run, divergent)} does not die away towards the "
            f"{('lower', 'upper')[end]} end of coordinate {axis}, as far as floats can follow it. "
            "The integral may not exist."
        )
    if (heavy := run.heavy & ~divergent).any():
        yield (
            f"A few points carry too much of the sum{_for(run, heavy)} for the error to be "
            "trusted. The tails are heavy, or a peak was found too late to be resolved; the "
            "integral may not exist."
        )
    if (missed := (run.missed > run.error / 2) & (run.error > tolerance)).any():
        yield f"Mass was seen{_for(run, missed)} in a place that the last points did not reach."


def _imprecision(run: Run, tolerance: np.ndarray) -> Iterator[str]:
    if run.count < LEAST_JUDGED:
        yield f"{run.count} points are too few to check the error."
    if (short := run.error > tolerance).any():
        worst = np.where(short, run.error / tolerance, 0).argmax()
        cancels = abs(run.value[worst]) < 3 * run.error[worst] < run.mass[worst] / 10
        advice = (
            "The value may be zero, which no rtol can meet: set atol."
            if cancels
            else "Loosen rtol, or allow more samples or time."
        )
        yield (
            f"The error is above the tolerance{_for(run, short)}: {run.error[worst]:.2g} against "
            f"{tolerance[worst]:.2g}. {advice}"
        )


def _notes(run: Run, scarce: bool) -> Iterator[str]:
    constant = ~np.any([tally.varies for tally in run.tallies], axis=0) & (run.mass > 0)
    if constant.any():
        yield (
            f"No variation was seen{_for(run, constant)} in {run.count:,} points. A feature that "
            "none of them hit would be missed."
        )
    if scarce:
        yield "The integrand is zero nearly everywhere. Another peak as narrow could be missed."
    if run.integrand.overflowed:
        yield "Far out, where the integrand had fallen to zero, it returned NaN. That counted as 0."
