"""The No-U-Turn sampler (Hoffman and Gelman, 2014), with multinomial draws (Betancourt, 2017)."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from sojourn.geometry.base import Density, Geometry, Point
from sojourn.kernels import hamiltonian
from sojourn.kernels.base import Info, Method, choose
from sojourn.kernels.hamiltonian import Hamiltonian, Leg
from sojourn.kernels.randomness import Key, fork, uniform
from sojourn.kernels.refinement import refine

MAX_DEPTH = 10


class Tuning(NamedTuple):
    geometry: Geometry
    step_size: Any
    max_halvings: Any
    max_depth: Any


class Span(NamedTuple):
    """Consecutive leaves, by their first heading, their last, and the sum of all."""

    first: Array
    last: Array
    total: Array


class Choice(NamedTuple):
    """A leaf drawn from some set of leaves, with the log weight of the whole set."""

    point: Point
    energy: Array
    log_weight: Array


class Branch(NamedTuple):
    """The leaves that one doubling has added so far."""

    end: Leg
    choice: Choice
    leaves: Array
    """Counted over the whole tree. Its binary digits give the sizes of the spans on the stack."""
    stack: Span
    """Finished subtrees that wait for their other half. The first is the tree before doubling."""
    acceptance: Array
    halvings: Array
    nan_at: Array
    valid: Array
    turned: Array


class Tree(NamedTuple):
    branch: Branch
    """The latest doubling; its end is the near end of the tree."""
    far: Leg
    step_size: Array
    """Signed, pointing from the far end to the near one."""
    choice: Choice
    depth: Array


def transition(key: Key, point: Point, tuning: Tuning, density: Density) -> tuple[Point, Info]:
    geometry = tuning.geometry
    start = hamiltonian.launch(key, point, geometry)
    origin = start.energy
    leaf_key, side_key, jump_key = fork(key, 1), fork(key, 2), fork(key, 3)

    def add_leaf(branch: Branch, step_size: Array) -> Branch:
        end, reached, halvings, nan_at = refine(tuning, density, branch.end, 1, step_size, origin)
        leaf = Choice(end.phase.point, end.energy, origin - end.energy)
        log_weight = jnp.logaddexp(branch.choice.log_weight, leaf.log_weight)
        taken = uniform(leaf_key, branch.leaves) < jnp.exp(leaf.log_weight - log_weight)
        stack, turned, whole = _push(branch.stack, branch.leaves, geometry.heading(end.phase))
        return Branch(
            end,
            choose(taken, leaf, branch.choice)._replace(log_weight=log_weight),
            branch.leaves + 1,
            stack,
            branch.acceptance + (halvings == 0) * hamiltonian.acceptance(end.energy, origin),
            jnp.maximum(branch.halvings, halvings),
            jnp.where(jnp.isnan(nan_at[0]), branch.nan_at, nan_at),
            reached & (whole | ~turned),
            turned,
        )

    def double(tree: Tree) -> Tree:
        branch, stack = tree.branch, tree.branch.stack
        flip = uniform(side_key, tree.depth) < 0.5
        near, far = choose(flip, (tree.far, branch.end), (branch.end, tree.far))
        step_size = jnp.where(flip, -tree.step_size, tree.step_size)
        branch = branch._replace(
            end=near._replace(steps=branch.end.steps),
            choice=branch.choice._replace(log_weight=jnp.array(-jnp.inf)),
            stack=stack._replace(
                first=stack.first.at[0].set(geometry.heading(far.phase)),
                last=stack.last.at[0].set(geometry.heading(near.phase)),
            ),
        )
        doubled = 2 * branch.leaves
        branch = lax.while_loop(
            lambda branch: (branch.leaves < doubled) & branch.valid,
            lambda branch: add_leaf(branch, step_size),
            branch,
        )
        # The new half is favoured over the old, which keeps the law and moves further.
        old, new = tree.choice.log_weight, branch.choice.log_weight
        jump = branch.valid & (uniform(jump_key, tree.depth) < jnp.exp(new - old))
        choice = choose(jump, branch.choice, tree.choice)
        choice = choice._replace(log_weight=jnp.logaddexp(old, new))
        return Tree(branch, far, step_size, choice, tree.depth + 1)

    def open_ended(tree: Tree) -> Array:
        return tree.branch.valid & ~tree.branch.turned

    zero, none, yes = jnp.zeros(()), start.steps, jnp.array(True)
    choice = Choice(point, origin, zero)
    slots = jnp.broadcast_to(geometry.heading(start.phase), (MAX_DEPTH + 1, point.position.size))
    nowhere = jnp.full_like(point.position, jnp.nan)
    seed = Branch(
        start, choice, none + 1, Span(slots, slots, slots), zero, none, nowhere, yes, ~yes
    )
    tree = lax.while_loop(
        lambda tree: open_ended(tree) & (tree.depth < tuning.max_depth),
        double,
        Tree(seed, start, jnp.asarray(tuning.step_size, float), choice, none),
    )
    end = tree.branch.end
    stats = {
        **hamiltonian.faults(end, origin),
        "energy": tree.choice.energy,
        "acceptance_rate": tree.branch.acceptance / (tree.branch.leaves - 1),
        "n_steps": end.steps,
        "halvings": tree.branch.halvings,
        "tree_depth": tree.depth,
        "reached_max_treedepth": open_ended(tree),
    }
    return tree.choice.point, Info(stats, tree.branch.nan_at)


def _push(stack: Span, leaves: Array, heading: Array) -> tuple[Span, Array, Array]:
    """Add a leaf, and join each pair of halves that it completes, as a carry does in binary.

    Returns the stack, whether a joined span turned, and whether that span is the whole tree.
    """

    def join(state: tuple[Span, Array, Array, Array]) -> tuple[Span, Array, Array, Array]:
        right, slot, digits, _ = state
        left = Span(*(lax.dynamic_index_in_dim(part, slot - 1, keepdims=False) for part in stack))
        joined = Span(left.first, right.last, left.total + right.total)
        # The two spans across the seam catch a path that has come full circle.
        seams = (
            Span(left.first, right.first, left.total + right.first),
            Span(left.last, right.last, left.last + right.total),
        )
        progress = [end @ span.total for span in (joined, *seams) for end in span[:2]]
        return joined, slot - 1, digits >> 1, ~(jnp.stack(progress).min() > 0)

    span, slot, _, turned = lax.while_loop(
        lambda state: (state[2] & 1 == 1) & ~state[3],
        join,
        (Span(heading, heading, heading), lax.population_count(leaves), leaves, jnp.array(False)),
    )
    parts = zip(stack, span, strict=True)
    return Span(*(lax.dynamic_update_index_in_dim(*p, slot, 0) for p in parts)), turned, slot == 0


METHOD = Method(transition, tuple(hamiltonian.STATS.items()), uses_gradient=True)


@dataclass(frozen=True, eq=False)
class NUTS(Hamiltonian):
    """The No-U-Turn sampler: follow the flow both ways until it turns back on itself.

    Args:
        metric: "auto", "identity", "diagonal", "low_rank", "dense", or a mass matrix.
        geodesic: Whether curved spaces and simplexes move by the exact geodesic flow, or by
            leapfrog in the space around them. By default, by what is faster for their size.
        step_size: The leapfrog step, in unconstrained coordinates; tuned if `None`.
        target_accept: The mean acceptance that the step size is tuned to.
    """

    metric: Any = "auto"
    geodesic: bool | None = None
    _: KW_ONLY
    step_size: float | None = None
    target_accept: float | None = None
