"""`sample`: the main entry point."""

import secrets
import warnings
from concurrent.futures import Executor
from functools import partial
from typing import Any

from sojourn.kernels.base import Kernel
from sojourn.kernels.gibbs import require_kernel
from sojourn.model.model import Model
from sojourn.model.target import Target
from sojourn.results.fit import Fit
from sojourn.run.driver import Driver, Settings
from sojourn.run.labels import LabelsInteract, without_labels
from sojourn.run.workers import Workers
from sojourn.support.cores import available_cores
from sojourn.support.errors import ConvergenceWarning, GradientError, Interrupted, OptionError
from sojourn.support.options import require_positive, require_whole
from sojourn.support.progress import Progress
from sojourn.support.text import count
from sojourn.warmup.curved.patches import geodesic_names

_last: Fit | None = None


def sample(
    model: Model,
    data: Any = None,
    *,
    kernel: Kernel | None = None,
    chains: int = 4,
    draws: int | None = None,
    warmup: int | None = None,
    target_ess: float = 400,
    max_seconds: float | None = None,
    init: Any = None,
    seed: int | None = None,
    threads: int | None = None,
    progress: bool | None = None,
    check: bool = True,
    search: bool = True,
    executor: Executor | None = None,
) -> Fit:
    """Draw from a model, and say whether the draws can be trusted.

    Args:
        model: The log density and its spaces.
        data: A dict of values by name, or a data frame.
        kernel: By default it follows from the spaces, and from what warm-up finds.
        chains: The number of chains.
        draws: Draws from each chain. By default 1,000, doubled until the verdict is good.
        warmup: Tuning iterations of each chain. By default, until the tuning has settled.
        target_ess: The bulk and tail ESS that a good verdict needs, for every quantity.
        max_seconds: Stop this long after warm-up begins, with the draws made so far.
        init: Starting values by parameter, for some or all; or a list, with a dict for each chain.
        seed: The same seed gives the same draws on the same hardware and versions.
        threads: Chains that run at once; by default, one for each core.
        progress: Show a progress bar; by default, in terminals and notebooks.
        check: If false, neither diagnose nor repair the run; diagnostics wait until asked for.
        search: If false, do not look for other modes, so the density is never tried at far points.
        executor: Evaluates each batch of a black box's points in parallel.

    Raises:
        Interrupted: On Ctrl-C. Its `fit`, also kept as `last_fit()`, has the draws so far.
            An exception from a black box comes through as it is, and `last_fit()` has them too.
    """
    global _last
    require_whole("chains", chains, optional=False)
    require_whole("draws", draws)
    require_whole("warmup", warmup, least=0)
    require_whole("seed", seed, least=0)
    require_whole("threads", threads)
    require_positive("target_ess", target_ess, optional=False)
    require_positive("max_seconds", max_seconds)
    require_kernel("kernel", kernel)
    if executor is not None and not hasattr(executor, "map"):
        raise OptionError(f"executor must be a concurrent.futures executor; got {executor!r}.")
    seed = secrets.randbits(32) if seed is None else int(seed)
    settings = Settings(kernel, chains, draws, warmup, target_ess, max_seconds, seed, check, search)
    _last, target = None, Target(model, data, executor, partial(geodesic_names, kernel))
    # A black box may keep state, so it gets one call at a time.
    threads = 1 if model.black_box else threads or available_cores()
    with Progress(progress) as bar, Workers(threads) as workers:
        current = target if kernel else without_labels(target, workers)
        while True:
            try:
                fit = _drive(Driver(current, settings, workers), init, bar)
                break
            except (LabelsInteract, GradientError) as error:
                current = _fallback(error, current, target, kernel)
    if check and not fit.converged:
        warnings.warn(" ".join(fit.problems), ConvergenceWarning, stacklevel=2)
    return fit


def _fallback(error: Exception, tried: Target, target: Target, kernel: Kernel | None) -> Target:
    """The default gives up summing out labels, and then the gradient of a mixed model."""
    if tried.summed is not None:
        return target
    if kernel is not None or not target.layout.discrete.any():
        raise error
    return target.without_gradient("it is NaN at some values of the discrete parameters")


def _drive(driver: Driver, init: Any, bar: Progress) -> Fit:
    global _last
    driver.workers.tick = lambda: bar.show(driver.status)
    try:
        driver.start(init)
        _last = driver.finish()
    except KeyboardInterrupt:
        driver.engine.halt()
        _last = driver.result("interrupt")
        raise Interrupted(_last) from None
    except Exception as error:
        if (host := driver.target.host) is not None and error is host.error:
            driver.engine.halt()
            _last = driver.result("error")
            error.add_note(f"sj.last_fit() has the {count(_last.draws, 'draw')} a chain so far.")
        raise
    finally:
        driver.engine.halt()
    return _last


def last_fit() -> Fit | None:
    """The result of the latest call of `sample`, also if Ctrl-C or an error cut it short."""
    return _last
