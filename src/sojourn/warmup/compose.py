"""From the user's choice of a kernel, and the model's spaces, to the tuners that will run it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from sojourn.kernels import metropolis
from sojourn.kernels.base import Kernel
from sojourn.kernels.ensemble import Ensemble
from sojourn.kernels.gibbs import Gibbs
from sojourn.kernels.hamiltonian import Hamiltonian
from sojourn.kernels.hastings import (
    Conditional,
    ExactDraw,
    Hastings,
    MetropolisHastings,
    UserUpdate,
)
from sojourn.kernels.integers import Integers
from sojourn.kernels.metropolis import Metropolis
from sojourn.kernels.reflections import Reflect
from sojourn.kernels.slice import Slice
from sojourn.kernels.tempering import GivenReference, Tempered
from sojourn.model.density import spans_of
from sojourn.model.layout import Block
from sojourn.model.signatures import Leading
from sojourn.model.target import Target
from sojourn.model.terms import FEWEST_TOGETHER
from sojourn.spaces.discrete import FEW_VALUES, Integer, Permutation
from sojourn.support.errors import OptionError
from sojourn.support.text import listing, suggestion
from sojourn.warmup.base import Setting, Tuner
from sojourn.warmup.curved.patches import patches
from sojourn.warmup.discrete import IntegerTuner, PermutationTuner
from sojourn.warmup.ensemble import EnsembleTuner
from sojourn.warmup.hamiltonian import HamiltonianTuner
from sojourn.warmup.options import proposal_metric, walker_count
from sojourn.warmup.sweep import Part, SweepTuner
from sojourn.warmup.walks import FixedTuner, GuidedTuner, PartnerTuner, SliceTuner, WalkTuner

MOST_JOINT = 20
"""Up to this dimension, wide integers also move jointly with what they may be correlated with."""


class Update(NamedTuple):
    blocks: Sequence[Block]
    build: Callable[[Setting], Tuner]


class Plan:
    """Checks the kernel against the model, and binds the functions in it."""

    def __init__(self, kernel: Kernel | None, target: Target, chains: int) -> None:
        self.target, self.layout, self.chains = target, target.layout, chains
        self.automatic = kernel is None
        self.tempered = kernel if isinstance(kernel, Tempered) else None
        self.reference: GivenReference | None = None
        if self.tempered is not None:
            kernel = self.tempered.kernel
            if (function := self.tempered.reference) is not None:
                self.reference = GivenReference(
                    target.add_scalar(function, "reference", Leading.NOTHING)
                )
        self.local = kernel
        self.steep = np.zeros(self.layout.size, bool)
        """The coordinates whose gradient some kernel needs."""
        self.trusted: set[str] = set()
        """The discrete parameters that have the default moves. They may rightly never move."""
        self.updates = list(self._updates(kernel, [b for b in self.layout.blocks if b.size]))

    def tuner(self, scale: np.ndarray, copy: bool = False) -> Tuner:
        """A new tuner of the kernel, without any tempering."""
        setting, parts = Setting(scale, self.chains, self.target.form.operations, copy), []
        for blocks, build in self.updates:
            own = self.layout.mask(blocks)
            label = listing([block.name for block in blocks])
            parts.append(Part(label, spans_of(own), build(setting._replace(scale=scale[own]))))
        return parts[0].tuner if len(parts) == 1 else SweepTuner(setting, parts, self.local is None)

    def _updates(self, kernel: Kernel | None, blocks: Sequence[Block]) -> Iterator[Update]:
        if isinstance(kernel, Gibbs):
            yield from self._gibbs(kernel, blocks)
        elif isinstance(kernel, Tempered):
            raise OptionError("Tempered goes outermost, as in sj.Tempered(sj.Gibbs({...})).")
        elif isinstance(kernel, MetropolisHastings | Conditional):
            yield self._users(kernel, blocks)
            if self.tempered is not None and isinstance(kernel, Conditional):
                # The model's own conditional is too narrow to move a hot replica far.
                yield from self._updates(None, blocks)
        elif isinstance(kernel, Hamiltonian):
            yield self._hamiltonian(kernel, blocks)
            yield from self._reflections(blocks)
        else:
            by_default = kernel is None or (isinstance(kernel, Metropolis) and kernel.scale is None)
            left = (Integer, Permutation) if by_default else Permutation
            if own := [block for block in blocks if not isinstance(block.space, left)]:
                yield self._smooth(kernel, own)
                yield from self._reflections(own)
            yield from self._discrete([b for b in blocks if isinstance(b.space, left)], own)

    def _gibbs(self, kernel: Gibbs, blocks: Sequence[Block]) -> Iterator[Update]:
        known = [b.name for b in self.layout.blocks if b in blocks or not b.size]
        named: set[str] = set()
        for key, inner in kernel.blocks.items():
            names: tuple[Any, ...] = key if isinstance(key, tuple) and key else (key,)
            for name in names:
                if name not in known:
                    hint = suggestion(str(name), known)
                    raise OptionError(
                        f"Gibbs names {name!r}, which is not a parameter here. {hint}"
                    )
            named.update(names)
            if own := [block for block in blocks if block.name in names]:
                yield from self._updates(inner, own)
        yield from self._updates(None, [block for block in blocks if block.name not in named])

    def _users(self, kernel: MetropolisHastings | Conditional, blocks: Sequence[Block]) -> Update:
        names = tuple(block.name for block in blocks)
        if isinstance(kernel, Conditional):
            update = UserUpdate(
                self.target.add_update(kernel.draw, "draw", blocks), names, nudges=True
            )
            return Update(
                blocks, partial(FixedTuner, name="exact draws", method=ExactDraw(update).method)
            )
        update = UserUpdate(self.target.add_update(kernel.propose, "propose", blocks), names)
        back = kernel.log_proposal and self.target.add_scalar(
            kernel.log_proposal, "log_proposal", Leading.PAIR
        )
        method = Hastings(update, back).method
        return Update(blocks, partial(FixedTuner, name="Metropolis-Hastings", method=method))

    def _hamiltonian(self, kernel: Hamiltonian | None, blocks: Sequence[Block]) -> Update:
        name = type(kernel).__name__
        if discrete := [block.name for block in blocks if block.space.discrete]:
            raise OptionError(
                f"{name} needs a gradient, so it cannot move the discrete {listing(discrete)}. "
                "Leave kernel=None, or give it a block of the others in sj.Gibbs."
            )
        if obstacle := self.target.density.trace.obstacle:
            raise OptionError(
                f"{name} needs a gradient, and {obstacle}. Leave kernel=None, or use "
                "sj.Metropolis(), sj.Slice() or sj.Ensemble()."
            )
        self.steep |= self.layout.mask(blocks)
        spans = [slice(*ends) for ends in pairwise(accumulate((b.size for b in blocks), initial=0))]
        curved = tuple(patches(kernel, blocks))
        return Update(
            blocks, partial(HamiltonianTuner, kernel=kernel, blocks=spans, patches=curved)
        )

    def _reflections(self, blocks: Sequence[Block]) -> Iterator[Update]:
        for block, space in self.layout.frames:
            if block in blocks and space.is_split(block.free_shape):
                side = block.shape[-1]
                method, members = Reflect(side).method, block.size // side**2
                build = partial(FixedTuner, name="reflections", method=method, tuning=members)
                yield Update([block], build)

    def _smooth(self, kernel: Kernel | None, blocks: Sequence[Block]) -> Update:
        size, alone = sum(block.size for block in blocks), self._is_whole(blocks)
        build: Callable[..., Tuner]
        if kernel is None and self.target.density.trace.obstacle is None:
            return self._hamiltonian(None, blocks)
        if surfaces := [block.name for block in blocks if block in self.layout.implicit]:
            reason = self.target.density.trace.obstacle or f"{type(kernel).__name__} uses none"
            raise OptionError(
                f"Moves on the implicit surface of {listing(surfaces)} follow a gradient, and "
                f"{reason}. Give it the default kernel, sj.NUTS() or sj.HMC(), or a proposal of "
                "your own through sj.MetropolisHastings."
            )
        if isinstance(kernel, Ensemble):
            walkers, stretches = walker_count(kernel.walkers, size), kernel.stretches
            build = partial(PartnerTuner, partners=walkers, stretches=stretches)
            if alone and kernel is self.local and self.tempered is None:
                build = partial(EnsembleTuner, walkers=walkers, stretches=stretches)
        elif isinstance(kernel, Metropolis) and kernel.scale is not None:
            metric = proposal_metric(kernel.scale, size)
            tuning = metropolis.Tuning(metric.factor(len(metric.stretch)), 1.0, kernel.steps or 1)
            name = "Metropolis with the given scale"
            build = partial(FixedTuner, name=name, method=metropolis.METHOD, tuning=tuning)
        elif isinstance(kernel, Metropolis):
            build = partial(WalkTuner, steps=kernel.steps, alone=alone)
        else:
            build = partial(SliceTuner if isinstance(kernel, Slice) else GuidedTuner, alone=alone)
        return Update(blocks, build)

    def _discrete(self, blocks: Sequence[Block], smooth: Sequence[Block]) -> Iterator[Update]:
        self.trusted.update(block.name for block in blocks)
        low, high = self.layout.integer_ends
        # Parameters with the same number of values share a move, which keeps compilation short.
        groups: dict[Any, list[Block]] = {}
        for block in blocks:
            if isinstance(block.space, Permutation):
                yield Update([block], partial(PermutationTuner, length=block.shape[-1]))
                continue
            values = (high - low)[block.span].max() + 1
            long = block.size >= FEWEST_TOGETHER and self.target.host is None
            kind = Integers(
                max(int(values), 2) if values <= FEW_VALUES else None, block.shape if long else None
            )
            groups.setdefault((kind, long and block.name), []).append(block)
        for (kind, _), group in groups.items():
            own = self.layout.mask(group)
            yield Update(group, partial(IntegerTuner, kind=kind, low=low[own], high=high[own]))
        wide = groups.get((Integers(None, None), False), [])
        joint = sorted([*smooth, *wide], key=lambda block: block.start)
        if wide and 1 < sum(block.size for block in joint) <= MOST_JOINT:
            yield Update(joint, partial(WalkTuner, alone=False))

    def _is_whole(self, blocks: Sequence[Block]) -> bool:
        return sum(block.size for block in blocks) == self.layout.size
