"""Running a ladder of chains on each reading, and deciding when to stop."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from sojourn.ciphers.chain import Ladder, Target, advance
from sojourn.ciphers.puzzle import Puzzle
from sojourn.ciphers.smoothing import UNITS
from sojourn.support.jitted import generator

RUNGS = 6
# The right key's lead grows with the text, and so does the temperature at which a chain loses it.
# Keys are found soonest when the hottest rung is just below that.
HOTTEST, LETTERS_PER_DEGREE = 1.3, 35
# A sweep takes time in proportion to the text's length plus an overhead. This work is about 3 ms.
STAGE_WORK, OVERHEAD, LEAST_SWEEPS = 4_000, 80, 6
# Enough to mend a key that is nearly right.
SWEEPS_FROM_GUESSES = 3
# Stages of draws that must pass without a better key. They give the confidence.
QUIET_STAGES = 4
# With this much evidence, in nats, a better key could only be near the present one.
CONVINCING = 25.0


class Search:
    """The ladder of one reading, with its best key and the draws since that was found."""

    def __init__(self, puzzle: Puzzle, order: int, seed: np.random.SeedSequence) -> None:
        self.puzzle, self.order = puzzle, order
        self.stream = generator(seed)
        self.length = max(int(puzzle.uses.sum()), 1)
        self.stages = 0
        self.merit = self.evidence = -np.inf
        self.draws: list[np.ndarray] = []
        self.trace: list[np.ndarray] = []
        self._best = np.full(1 + len(puzzle.slots), np.iinfo(np.int64).min)
        self._ladder: Ladder | None = None

    @property
    def key(self) -> np.ndarray:
        return self._best[1:]

    def letters(self) -> dict[str, str]:
        """What each symbol stands for under the best key."""
        slots = (self.puzzle.slots[slot] for slot in self.key)
        return dict(zip(self.puzzle.symbols, slots, strict=False))

    def advance(self, guesses: dict[str, str] | None = None) -> None:
        """Run one stage. With guesses at the letters of tokens, start again from them."""
        before = self._best[0]
        if self._ladder is None or guesses:
            self._ladder = self._start(self.puzzle.first_key(guesses or {}, self.order))
        usual = max(STAGE_WORK // (self.length + OVERHEAD), LEAST_SWEEPS)
        sweeps = SWEEPS_FROM_GUESSES if guesses else usual
        draws, trace = advance(self._target, self._ladder, sweeps, self._best, self.stream)
        self.stages += 1
        self.trace.append(trace / UNITS)
        self.draws.append(draws)
        if self._best[0] > before:
            self.draws.clear()
            log_probability = self.puzzle.log_probability(self.key)
            self.merit = log_probability - self.puzzle.reading.cost
            self.evidence = log_probability - self.puzzle.log_probability_by_chance

    @cached_property
    def _target(self) -> Target:
        return self.puzzle.target(self.order)

    def _start(self, key: np.ndarray) -> Ladder:
        """The best key so far on the coldest rung, and this one on the others."""
        fresh = self.puzzle.score(key, self.order)
        if fresh[1] > self._best[0]:
            self._best[:] = fresh[1], *key
        rungs = [(self.key, *self.puzzle.score(self.key, self.order))]
        rungs += [(key, *fresh)] * (RUNGS - 1)
        keys, places, scores = map(np.array, zip(*rungs, strict=True))
        temperatures = np.geomspace(1, HOTTEST + self.length / LETTERS_PER_DEGREE, RUNGS)
        return Ladder(UNITS * temperatures, np.arange(RUNGS), keys, places, scores)


def race(searches: list[Search], stages: int, report: Callable[[int], None]) -> Search:
    """The search whose reading explains the text best, with enough draws for its confidence."""
    for stage in range(stages):
        # The kth best gets 1 / k of the leader's time: a reading looks poor until it is cracked.
        turns = [(search.stages + 1) * rank for rank, search in enumerate(_ranked(searches), 1)]
        (search := _ranked(searches)[int(np.argmin(turns))]).advance()
        report(stage)
        if search.evidence > CONVINCING:
            break
    leader, best = None, max(searches, key=lambda search: search.evidence)
    while best is not leader:
        leader = best
        while len(leader.draws) < QUIET_STAGES:
            leader.advance()
        # A reading that is nearly right can be cracked first. From its key, so is the right one.
        reading, letters = leader.puzzle.reading, leader.letters()
        guesses = {token: letters[reading.symbol(token)] for token in reading.tokens}
        for search in searches:
            if search is not leader:
                search.advance(guesses)
        best = _ranked(searches)[0]
    return best


def _ranked(searches: list[Search]) -> list[Search]:
    return sorted(searches, key=lambda search: -search.merit)
