"""A Markov chain on finitely many states, and what can be asked of it."""

import math
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from scipy import sparse

from sojourn.markov import laws, passage, solvers, spectrum
from sojourn.markov.arrays import Matrix, among, membership, require_cells
from sojourn.markov.labels import Labels
from sojourn.markov.matrix import nonnegative, square, stochastic
from sojourn.markov.simulation import Walker
from sojourn.markov.structure import Structure
from sojourn.support.errors import DataError, OptionError
from sojourn.support.options import require_positive, require_whole
from sojourn.support.text import count

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class MarkovChain:
    """The chain that moves from state i to state j with probability P[i, j].

    P is an array, a SciPy sparse matrix, a DataFrame, or a dict of dicts. Rows that miss 1 by
    rounding are normalised. If the states have names, results are pandas objects that carry them;
    otherwise the states are 0, 1, ... and results are NumPy arrays.

    A `start` is a state, a probability for each state, or a dict of probabilities by state.
    """

    def __init__(self, P: Any, states: Iterable[Hashable] | None = None) -> None:
        matrix, states = square(P, states)
        self._labels = Labels(matrix.shape[0], states)
        self._matrix = stochastic(matrix, self._labels.name)
        self._counts: Matrix | None = None
        (self._matrix.data if sparse.issparse(matrix) else self._matrix).flags.writeable = False

    @classmethod
    def fit(
        cls, sequences: Any, states: Any = None, *, prior: float = 0, absorbing: Any = ()
    ) -> Self:
        """The chain that is likeliest for one observed sequence of states, or for a list of them.

        `prior` is added to the count of every move. `absorbing` names states that are never left.
        """
        from sojourn.markov.estimation import count_moves

        return cls.from_counts(*count_moves(sequences, states), prior=prior, absorbing=absorbing)

    @classmethod
    def from_counts(
        cls, counts: Any, states: Any = None, *, prior: float = 0, absorbing: Any = ()
    ) -> Self:
        """As `fit`, from a matrix of how often each move was seen."""
        from sojourn.markov.estimation import probabilities

        counts, states = square(counts, states)
        labels = Labels(counts.shape[0], states)
        counts = nonnegative(counts, labels.name).copy()
        chain = cls(probabilities(counts, labels, prior, absorbing))
        chain._labels, chain._counts = labels, counts
        return chain

    def intervals(self, level: float = 0.95) -> Any:
        """A DataFrame by (from, to): count, probability, and an interval from low to high."""
        from sojourn.markov.estimation import intervals

        if self._counts is None:
            raise DataError("Only a chain from fit() or from_counts() has intervals.")
        return intervals(self._counts, self._matrix, self._labels, level)

    def __repr__(self) -> str:
        shown = self._labels.listing(np.arange(self._labels.count))
        return f"<MarkovChain on {count(self._labels.count, 'state')}: {shown}>"

    @property
    def P(self) -> Matrix:
        """The normalised matrix, read-only: a NumPy array, or a CSR array if it was sparse."""
        return self._matrix

    @property
    def states(self) -> list[Any]:
        return self._labels.names(slice(None))

    @cached_property
    def _structure(self) -> Structure:
        return Structure(self._matrix)

    @property
    def classes(self) -> list[list[Any]]:
        """The communicating classes: the sets of states that can all reach each other."""
        return self._named_classes(range(len(self._structure.sizes)))

    @property
    def recurrent_classes(self) -> list[list[Any]]:
        """The classes that are never left. Each has one stationary law."""
        return self._named_classes(self._structure.closed)

    def _named_classes(self, numbers: Iterable[int]) -> list[list[Any]]:
        return [self._labels.names(self._structure.members(number)) for number in numbers]

    @property
    def transient_states(self) -> list[Any]:
        return self._labels.names(~self._structure.recurrent)

    @property
    def is_irreducible(self) -> bool:
        return len(self._structure.sizes) == 1

    @property
    def periods(self) -> list[int]:
        """Of each recurrent class."""
        return self._structure.periods.tolist()

    @property
    def period(self) -> int:
        """With several recurrent classes, the least common multiple of their periods."""
        return math.lcm(*set(self.periods))

    @property
    def is_reversible(self) -> bool:
        """Whether, under every stationary law, each move is as frequent as the move back."""
        return all(spectrum.is_reversible(block) for _, block in self._recurrent_blocks())

    def _recurrent_blocks(self) -> Iterable[tuple[np.ndarray, Matrix]]:
        """The states and the matrix of each recurrent class that has several states."""
        structure = self._structure
        for number in structure.closed[structure.sizes[structure.closed] > 1]:
            yield (states := structure.members(number)), among(self._matrix, states)

    def distribution(self, start: Any, steps: int | Iterable[int]) -> Any:
        """The law after a number of steps. Several numbers give a table with a row for each."""
        wanted: list[Any] = list(steps) if np.iterable(steps) else [steps]
        for step in wanted:
            require_whole("steps", step, least=0, optional=False)
        law = self._labels.law(start)
        found = laws.after(self._matrix, law, [*map(int, wanted)], lambda: self._long_run(law))
        if np.iterable(steps):
            return self._labels.table(found, wanted)
        return self._labels.vector(found[0])

    @cached_property
    def _within_classes(self) -> np.ndarray:
        """Each state's probability under the stationary law of its own class."""
        weights = 1.0 * self._structure.recurrent
        for states, block in self._recurrent_blocks():
            weights[states] = solvers.balance(block)
        return weights

    def _long_run(self, law: np.ndarray | None) -> np.ndarray:
        structure = self._structure
        if len(structure.closed) == 1:
            return self._within_classes.copy()
        if law is None:
            raise DataError(
                f"The chain has {len(structure.closed):,} stationary laws, one for each recurrent "
                f"class (those of {self._labels.listing(structure.first_states[structure.closed])})"
                ". Say where it starts, with start=, or get them all from stationary_laws()."
            )
        groups = structure.closed_class_of
        if law[~structure.recurrent].any():
            shares = law @ passage.first_reached(self._matrix, groups)
        else:
            shares = law @ membership(groups, len(structure.closed))
        return self._within_classes * shares[groups]

    def stationary(self, start: Any = None) -> Any:
        """The long-run share of time in each state. If it depends on the start, one is needed."""
        return self._labels.vector(
            self._long_run(None if start is None else self._labels.law(start))
        )

    def stationary_laws(self, *, as_sparse: bool = False) -> Any:
        """A row for each recurrent class. Every stationary law is a mixture of these rows."""
        groups, number = self._structure.closed_class_of, len(self._structure.closed)
        rows = (membership(groups, number).T * self._within_classes).tocsr()
        if as_sparse:
            return rows
        require_cells(number * len(groups), f"{number:,} laws", "Pass as_sparse=True.")
        return self._by_class(rows.toarray())

    def _by_class(self, rows: np.ndarray) -> Any:
        """A recurrent class goes by the name of its first state."""
        firsts = self._structure.first_states[self._structure.closed]
        return self._labels.table(rows, self._labels.names(firsts))

    def hitting_times(self, target: Any) -> Any:
        """From each state, the expected steps until the chain is in a state, or in any of several.

        It is 0 in the target, and infinite where the chain may never get there.
        """
        times = passage.hitting_times(self._matrix, self._structure, self._target(target))
        return self._labels.vector(times)

    def hitting_probabilities(self, target: Any, *, avoiding: Any = ()) -> Any:
        """From each state, the chance of reaching the target before any state in `avoiding`."""
        goals, avoided = self._target(target), self._labels.marks(avoiding)
        if len(both := np.flatnonzero(goals & avoided)):
            raise OptionError(f"Both target and avoiding hold {self._labels.listing(both)}.")
        chances = passage.hitting_probabilities(self._matrix, self._structure, goals, avoided)
        return self._labels.vector(chances)

    def _target(self, target: Any) -> np.ndarray:
        if not (marks := self._labels.marks(target)).any():
            raise OptionError("target must hold at least one state.")
        return marks

    def absorption(self) -> Any:
        """The chance of ending in each recurrent class (a column), from each state (a row)."""
        chances = passage.first_reached(self._matrix, self._structure.closed_class_of)
        return self._by_class(chances.T).T

    def absorption_times(self) -> Any:
        """From each state, the expected steps until the chain is in a recurrent class."""
        times = passage.hitting_times(self._matrix, self._structure, self._structure.recurrent)
        return self._labels.vector(times)

    def spectral_gap(self) -> float:
        """One minus the second largest modulus of an eigenvalue; 0 if the chain never mixes."""
        return spectrum.gap(self._matrix, self._structure)

    def mixing_time(self, tolerance: float = 0.25, *, start: Any = None) -> float:
        """The steps until the law is within `tolerance` of stationary, in total variation.

        It is from the worst start unless one is given, and then infinite if the chain is periodic
        or has several recurrent classes.
        """
        require_positive("tolerance", tolerance, optional=False)
        if not laws.SETTLED <= tolerance < 0.5:
            raise OptionError(
                f"tolerance must be from {laws.SETTLED} to below 0.5; got {tolerance}."
            )
        law = None if start is None else self._labels.law(start)
        if law is None and self.periods != [1]:
            return math.inf
        cycling = np.append(self._structure.periods > 1, False)[self._structure.closed_class_of]
        if cycling.any() and self._long_run(law)[cycling].any():
            raise DataError(
                "From this start the chain can reach a periodic class, and never settle."
            )
        return laws.mixing_time(self._matrix, law, lambda: self._long_run(law), tolerance)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._structure.graph)

    def simulate(
        self, steps: int, start: Any = None, seed: Any = None, *, paths: int | None = None
    ) -> np.ndarray:
        """An array of `steps` + 1 states, from the start on; with `paths`, a row for each path.

        The start is drawn from the stationary law unless given. `seed` is a whole number or a
        NumPy generator.
        """
        require_whole("steps", steps, least=0, optional=False)
        require_whole("paths", paths)
        if not isinstance(seed, np.random.Generator | np.random.SeedSequence):
            require_whole("seed", seed, least=0)
        steps, number = int(steps), int(paths or 1)
        require_cells(2 * number * (steps + 1), "The paths", "Simulate them in pieces.")
        random = np.random.default_rng(seed)
        law = self._long_run(None) if start is None else self._labels.law(start)
        possible = np.flatnonzero(law)
        starts = possible if len(possible) == 1 else random.choice(len(law), number, p=law)
        found = self._walker.paths(np.broadcast_to(starts, number), steps, random)
        found = found if self._labels.index is None else self._labels.values.take(found)
        return found[0] if paths is None else found

    def plot(self) -> "Figure":
        """The graph of the moves, with the states coloured by class."""
        from sojourn.markov.plots import graph

        return graph(self._structure, self.states)

    def plot_convergence(self, start: Any, steps: int | None = None) -> "Figure":
        """The law at each step beside its limit, and the distance between the two."""
        from sojourn.markov.plots import NEAR, USUAL_STEPS, convergence

        require_whole("steps", steps)
        if steps is None:
            near = self.mixing_time(NEAR, start=start) if self.period == 1 else math.inf
            steps = USUAL_STEPS if near == math.inf else max(int(near), 1)
        law = self._labels.law(start)
        return convergence(self._matrix, law, self._long_run(law), int(steps), self.states)
