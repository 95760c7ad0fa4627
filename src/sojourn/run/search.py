"""Looking for other modes than those that a run's chains are in.

Each test is dearer than the last and sees fewer places: climbs, the density on the way to their
summits, short runs of the kernel from those behind a valley, and a warm-up in each place.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from sojourn.run.excursions import Excursions
from sojourn.warmup.base import Tuner
from sojourn.warmup.modes import climbs, hidden
from sojourn.warmup.modes.clouds import Cloud, grouped, negligible_below
from sojourn.warmup.modes.hidden import Leads
from sojourn.warmup.modes.mode import Mode

MOST_MODES = 24
"""As many as the orderings of four components."""
MOST_ROUNDS = 4
MOST_IN_VAIN = 3
"""Warm-ups in a row that find no new mode, after which the less likely places are left alone."""
# A round of climbs may cost this share of the run. A wide one may cost twice that, and about 15 ms
# more, which a first launch does not notice.
SHARE, WIDE_OPERATIONS = 0.025, 3e8


class Place(NamedTuple):
    mode: Mode
    cloud: Cloud


class Search:
    def __init__(
        self, excursions: Excursions, build: Callable[[np.ndarray], Tuner], whole: Cloud, wide: bool
    ) -> None:
        """`whole` is the run's latest draws. `build` makes a tuner from a guess of the scale."""
        self.excursions, self.probe, self.build = excursions, excursions.probe, build
        self.places: list[Place] = []
        """Those that have had a warm-up of their own, if any has, heaviest first."""
        self.complete = True
        """False if the last round still found new modes."""
        self.symmetry = excursions.main.findings.symmetry
        self.home = whole.anchor[0] if self.symmetry else whole.rows[0]
        """Under a symmetry, every mode is looked at in its copy that is nearest to this."""
        self.whole = whole = self._at_home(whole)
        if not (scouts := self._scouts([whole], wide)):
            return
        seeds = self._novel(scouts, whole.parts)
        if len(whole.parts) + len(seeds) == 1:
            return
        for part in whole.parts:
            # A model with frames is often large, and its minor modes many.
            if not self.probe.layout.frames or part.may_weigh_beside(whole.parts):
                self._survey(part)
        count = 1
        for turn in range(MOST_ROUNDS + 1):
            self._survey_all(seeds)
            self.complete, count = len(self.real) <= count, len(self.real)
            if self.complete or count > MOST_MODES or turn == MOST_ROUNDS:
                return
            scouts = self._scouts([place.cloud for place in self.real], wide=True)
            seeds = self._novel(scouts, [place.cloud for place in self.places])

    @property
    def real(self) -> list[Place]:
        least = self.places[0].mode.log_mass if self.places else 0
        least += negligible_below(self.probe, surveyed=True)
        return [place for place in self.places if not place.mode.log_mass < least]

    def _scouts(self, known: Sequence[Cloud], wide: bool) -> list[Cloud]:
        probe, warmup, random = self.probe, self.excursions.main.warmup, self.excursions.random
        allowed = SHARE * warmup.planned_operations * (1 + wide) + WIDE_OPERATIONS * wide
        with probe.tolerating(Exception):
            if probe.smooth.all():
                found = climbs.within(allowed / warmup.tuner.step_cost, probe, known, random)
                found = found._replace(positions=self._folded(found.positions))
                points = climbs.suspects(found, known, probe, MOST_MODES + 1)
                leads = [Leads(points, 0 * points)]
            else:  # only the kernel can tell where random discrete values lead
                count = max(climbs.FEWEST_CLIMBS * (1 + wide), 4 * len(known))
                leads = [Leads.around(climbs.summits(probe, known, count, random), probe, random)]
            if wide and probe.smooth.any():
                further = hidden.other_scales if probe.smooth.all() else hidden.other_values
                leads += [further(cloud, random) for cloud in known]
            points, spreads = Leads.joined(leads)
            return list(map(self._at_home, self.excursions.scout(self._folded(points), spreads)))

    def _folded(self, points: np.ndarray) -> np.ndarray:
        if not self.symmetry or not len(points):
            return points
        return self.symmetry.folded(self.probe.layout, points, self.home)

    def _at_home(self, cloud: Cloud) -> Cloud:
        """Each chain by way of its last draw: far from home, draws would part between copies."""
        if not self.symmetry:
            return cloud
        pairs = zip(cloud.positions, self._folded(cloud.positions[:, -1]), strict=True)
        chains = [self.symmetry.folded(self.probe.layout, rows, last) for rows, last in pairs]
        return Cloud(np.array(chains), cloud.levels, self.probe)

    def _novel(self, scouts: Sequence[Cloud], known: Sequence[Cloud]) -> list[Cloud]:
        novel: list[Cloud] = []
        for scout in sorted(scouts, key=Cloud.rough_log_mass, reverse=True):
            if scout.may_weigh_beside(known) and all(map(scout.apart_from, [*known, *novel])):
                novel.append(scout)
        if not self.probe.smooth.all():
            return novel
        # One that is only slow, as in the neck of a funnel, comes back under the tuned kernel.
        later = map(self._at_home, self.excursions.follow(novel))
        return [s for s, end in zip(novel, later, strict=True) if all(map(end.apart_from, known))]

    def _survey_all(self, seeds: Sequence[Cloud]) -> None:
        in_vain = 0
        for seed in seeds:
            before = {id(place) for place in self.real}
            self._survey(seed)
            in_vain = 0 if {id(place) for place in self.real} - before else in_vain + 1
            if in_vain == MOST_IN_VAIN or len(self.real) > MOST_MODES:
                return

    def _survey(self, seed: Cloud) -> None:
        cloud = self._at_home(self.excursions.survey(self.build, seed)[1])
        chains = [c for c in cloud.chains() if all(c.apart_from(p.cloud) for p in self.places)]
        for group in grouped(chains):
            cloud = Cloud.joined([chains[index] for index in group])
            self.places.append(Place(Mode.of(cloud), cloud))
        self.places.sort(key=lambda place: -place.mode.log_mass)
