"""Which curved parameters a Hamiltonian kernel moves on the manifold, and which around it."""

from collections.abc import Iterator, Sequence

from sojourn.geometry.curved import Patch
from sojourn.kernels.base import Kernel
from sojourn.kernels.gibbs import Gibbs
from sojourn.kernels.hamiltonian import Hamiltonian
from sojourn.kernels.tempering import Tempered
from sojourn.model.layout import Block
from sojourn.spaces.curved import Orthant
from sojourn.spaces.frames import Frames
from sojourn.spaces.implicit import Implicit

MANY_MEMBERS = 24
"""Each member has a normal direction of its own, and a learned metric can follow only so many."""


def patches(kernel: Hamiltonian | None, blocks: Sequence[Block]) -> Iterator[Patch]:
    start = 0
    for block in blocks:
        if isinstance(block.space, Implicit) or (
            isinstance(block.space, Frames) and _is_geodesic(kernel, block, block.space)
        ):
            free = kernel is None or (kernel.geodesic is None and kernel.step_size is None)
            optional = free and not isinstance(block.space, Orthant)
            yield Patch(block.space, block.kind, start, block.free_shape, optional)
        start += block.size


def geodesic_names(kernel: Kernel | None, names: Sequence[str]) -> set[str]:
    """Those of the parameters whose kernel has `geodesic=True`."""
    if isinstance(kernel, Tempered):
        return geodesic_names(kernel.kernel, names)
    if isinstance(kernel, Gibbs):
        return {
            name
            for key, inner in kernel.blocks.items()
            for name in geodesic_names(inner, key if isinstance(key, tuple) else [key])
        }
    return set(names) if isinstance(kernel, Hamiltonian) and kernel.geodesic else set()


def _is_geodesic(kernel: Hamiltonian | None, block: Block, space: Frames) -> bool:
    if kernel is not None and kernel.geodesic is not None:
        return bool(kernel.geodesic)
    # A step or a mass that the user has chosen is meant for the manifold, and not for a shell.
    given = kernel is not None and (
        kernel.step_size is not None
        or not isinstance(kernel.metric, str)
        or kernel.metric == "identity"
    )
    n, p = space.sides(block.free_shape)
    return given or isinstance(space, Orthant) or block.size >= MANY_MEMBERS * n * p
