"""The result of `sample`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sojourn.results.diagnostics import COLUMNS
from sojourn.results.directions import Direction, aligned, mean_direction, sentence
from sojourn.results.record import Provenance
from sojourn.results.table import Table
from sojourn.results.verdict import Verdict, judge
from sojourn.support.errors import OptionError
from sojourn.support.estimate import Estimate
from sojourn.support.text import count, listing, suggestion

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame
    from xarray import DataTree


class Fit:
    """Draws, with their diagnostics and a verdict.

    `fit["mu"]` is a NumPy array of shape (chain, draw, ...), for a parameter or a derived quantity.

    Attributes:
        stats: The sampler's statistics for each draw, such as `stats["diverging"]`.
        log_likelihood: The pointwise log likelihood by name, if the model gives one.
    """

    def __init__(
        self,
        posterior: dict[str, np.ndarray],
        stats: dict[str, np.ndarray],
        log_likelihood: dict[str, np.ndarray],
        dims: Mapping[str, Mapping[str, Sequence[str]]],
        coords: Mapping[str, np.ndarray],
        provenance: Provenance,
    ) -> None:
        self.posterior, self.stats, self.log_likelihood = posterior, stats, log_likelihood
        self.dims, self.coords, self.provenance = dims, coords, provenance
        self.chains, self.draws = stats["lp"].shape

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.posterior:
            raise KeyError(f"There are no draws of {name!r}. {suggestion(str(name), self)}")
        return self.posterior[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.posterior)

    def keys(self) -> list[str]:
        return list(self.posterior)

    @property
    def converged(self) -> bool:
        """Whether the verdict is good."""
        return not self.verdict.findings

    @property
    def problems(self) -> list[str]:
        """A sentence or two for each thing that is wrong; empty if the verdict is good."""
        return [finding.sentence for finding in self.verdict.findings]

    @property
    def notes(self) -> list[str]:
        """What is worth knowing about the run, and does not spoil the verdict."""
        notes = list(self.provenance.notes)
        if self.provenance.cut_by == "max_seconds" and self.converged:
            notes.append("The run stopped at max_seconds, with fewer draws than were planned.")
        if (evidence := self.log_evidence) is not None:
            notes.append(
                f"Replicas made {count(self.round_trips or 0, 'round trip')} between the reference "
                f"and the target. The log evidence is {evidence.value:.3f} ± {evidence.error:.3f}."
            )
        if len(heavy := np.flatnonzero(self.table.columns["heavy"])):
            notes.append(
                f"The tails of {listing([self.table.labels[row] for row in heavy])} are so heavy "
                "that a mean or sd may not exist, so no error is given for them. Use the quantiles."
            )
        return notes

    @property
    def round_trips(self) -> int | None:
        """Of a tempered run's replicas, from the reference to the target and back."""
        return int(self.stats["round_trips"].sum()) if "round_trips" in self.stats else None

    @property
    def log_evidence(self) -> Estimate | None:
        """The log of the density's integral, if the run was tempered."""
        if self.provenance.log_evidence is None:
            return None
        value, error = self.provenance.log_evidence
        problems = tuple(self.problems)
        return Estimate(
            value=value,
            error=error,
            evaluations=self.evaluations,
            converged=not problems,
            problems=problems,
        )

    @property
    def evaluations(self) -> int:
        """Calls of the density, with its gradient or not, the start and the warm-up included."""
        return self.provenance.evaluations

    @property
    def seed(self) -> int:
        """The seed that gives these draws again, also when none was passed."""
        return self.provenance.seed

    @property
    def interrupted(self) -> bool:
        return self.provenance.cut_by == "interrupt"

    @cached_property
    def table(self) -> Table:
        axes = {
            name: [
                self.coords.get(dim, range(size))
                for dim, size in zip(self.dims["posterior"][name], draws.shape[2:], strict=True)
            ]
            for name, draws in self.posterior.items()
        }
        return Table(self.posterior, axes, self.provenance)

    @cached_property
    def verdict(self) -> Verdict:
        return judge(self.table, self.stats, self.provenance)

    def summary(self) -> "DataFrame":
        """A row for each scalar: mean, sd, quantiles, Monte Carlo errors, ESS and R-hat."""
        from pandas import DataFrame

        return DataFrame({key: self.table.columns[key] for key in COLUMNS}, self.table.labels)

    def mean_direction(self, name: str) -> Direction:
        """The mean of an angle, a unit vector, a frame or a rotation, and its resultant length.

        Where the density is blind to a column's sign, it is the mean of that column's axis.
        """
        draws, run = self[name], self.provenance
        if name not in run.curved or not self.draws:
            raise OptionError(
                f"A mean direction needs draws of a Circle, Sphere, Stiefel or Rotation, and "
                f"there are none of {name}."
            )
        family = run.curved[name]
        return mean_direction(aligned(draws, family) if name in run.mirrored else draws, family)

    def _directions(self) -> dict[str, Direction]:
        """Columns that come in any order have no mean."""
        run = self.provenance
        return {
            n: self.mean_direction(n) for n in run.curved if self.draws and n not in run.reordered
        }

    def to_arviz(self) -> "DataTree":
        """The result in ArviZ's schema, sharing its arrays with this one."""
        from sojourn.results.export import to_tree

        return to_tree(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file for `load` or ArviZ. A reader sees the old file or the new, whole."""
        from sojourn.results.export import save

        save(self, path)

    def plot(self, names: str | Sequence[str] | None = None) -> "Figure":
        """Traces, densities and pairs, with divergences marked, of some variables or rows."""
        from sojourn.results.plots import plot

        return plot(self, names)

    def cut_short(self, cut_by: str, evaluations: int) -> "Fit":
        provenance = self.provenance._replace(cut_by=cut_by, evaluations=evaluations)
        return Fit(
            self.posterior, self.stats, self.log_likelihood, self.dims, self.coords, provenance
        )

    def __repr__(self) -> str:
        return self.text()

    def text(self, every_row: bool = False) -> str:
        """The summary and the verdict, as `print` shows them."""
        run = self.provenance
        heading = (
            f"{count(self.chains, 'chain')} of {count(self.draws, 'draw')}, "
            f"after {run.warmup:,} of warm-up; {run.sampler or 'not started'}; seed {run.seed}"
        )
        verdict = "Verdict: good. Every check passed." if self.converged else "Verdict: BAD."
        problems = [f"- {problem}" for problem in self.problems]
        notes = [f"Note: {note}" for note in self.notes]
        means = [sentence(n, mean, n in run.mirrored) for n, mean in self._directions().items()]
        table = self.table.text(every_row)
        return "\n".join([heading, "", table, *means, "", verdict, *problems, *notes])

    def as_json(self) -> dict[str, Any]:
        """The summary and the verdict as plain values, with None where there is no number."""
        table = self.table
        rows = np.column_stack([table.columns[key] for key in COLUMNS])
        cells = np.ma.masked_invalid(rows).tolist()
        return {
            "converged": self.converged,
            "problems": self.problems,
            "notes": self.notes,
            "chains": self.chains,
            "draws": self.draws,
            "warmup": self.provenance.warmup,
            "sampler": self.provenance.sampler,
            "seed": self.seed,
            "evaluations": self.evaluations,
            "interrupted": self.interrupted,
            "directions": {
                name: {"mean": mean.tolist(), "resultant": resultant.tolist()}
                for name, (mean, resultant) in self._directions().items()
            },
            "summary": {
                label: dict(zip(COLUMNS, row, strict=True))
                for label, row in zip(table.labels, cells, strict=True)
            },
        }


def load(path: str | os.PathLike[str]) -> Fit:
    """Read what `Fit.save` wrote."""
    from sojourn.results.export import read

    return Fit(*read(path))
