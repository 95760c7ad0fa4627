"""What is known of a run beyond its arrays."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Provenance(NamedTuple):
    """Plain values only: this is stored as JSON with the draws."""

    seed: int
    target_ess: float
    cut_by: str | None
    """"interrupt", "error" or "max_seconds", if the run did not reach its end."""
    free: Sequence[str]
    """Parameters in which every element must move."""
    constrained: Sequence[str]
    """Parameters in which some elements may be fixed, as on a correlation matrix's diagonal."""
    evaluations: int = 0
    warmup: int = 0
    sampler: str = ""
    runaway: Sequence[str] = ()
    """Parameters that kept spreading throughout warm-up."""
    nan_at: str | None = None
    notes: Sequence[str] = ()
    discrete: Sequence[str] = ()
    """Parameters that may rightly never move, as the label of a point that fits one cluster."""
    summed: bool = False
    """Whether labels were summed out, so that `lp` is the density of the other parameters."""
    nan_is_near: bool = False
    """Whether a NaN was met within a few sds of the draws."""
    walkers: int = 1
    """Draws this far apart come from the same walker of an ensemble."""
    missed_mode: str | None = None
    log_evidence: Sequence[float] | None = None
    """With its standard error, if the run was tempered."""
    curved: Mapping[str, str] = {}
    """For each such parameter, "circle", "sphere", "frame" or "rotation"."""
    mirrored: Sequence[str] = ()
    """Parameters whose columns were given random signs or orders, by a symmetry of the density."""
    reordered: Sequence[str] = ()
    """Those of them that were given random orders."""
