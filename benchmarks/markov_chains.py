"""Families of finite chains, for the benchmarks and the tests."""

from fractions import Fraction

import numpy as np
from scipy import sparse


def from_moves(sources, targets, chances, count):
    """What the moves leave over is the chance of staying."""
    moves = sparse.csr_array((chances, (sources, targets)), shape=(count, count))
    return (moves + sparse.diags_array(np.maximum(1 - moves.sum(axis=1), 0))).tocsr()


def dense(count, seed=0):
    weights = np.random.default_rng(seed).random((count, count))
    return weights / weights.sum(axis=1, keepdims=True)


def decoupled(count, coupling, blocks=4, seed=0):
    """Dense blocks, with moves between them smaller by a factor of `coupling`."""
    block = np.arange(count) % blocks
    weak = coupling * (1 + block[:, None])
    weights = dense(count, seed) * np.where(block[:, None] == block, 1, weak)
    return weights / weights.sum(axis=1, keepdims=True)


def birth_death(count, up=0.3, down=0.3):
    """`up` and `down` are numbers, or have a value for each pair of neighbours."""
    lower = np.arange(count - 1)
    chances = np.append(np.broadcast_to(up, count - 1), np.broadcast_to(down, count - 1))
    return from_moves(np.append(lower, lower + 1), np.append(lower + 1, lower), chances, count)


def shuffles(count, seed=0, ways=5):
    """Fast to mix and not reversible: each state has one move in each of a few random cycles."""
    random = np.random.default_rng(seed)
    cycles = [random.permutation(count) for _ in range(ways)]
    chances = np.repeat(np.arange(1, ways + 1) / (ways * (ways + 1) / 2), count)
    ends = np.concatenate(cycles), np.concatenate([np.roll(cycle, 1) for cycle in cycles])
    return sparse.csr_array((chances, ends), shape=(count, count))


def torus(side, dimensions, drift=0.2):
    """Slow to mix and not reversible: a walk that drifts along each axis."""
    grid = np.arange(side**dimensions).reshape((side,) * dimensions)
    ways = [(axis, way) for axis in range(dimensions) for way in (1, -1)]
    targets = np.concatenate([np.roll(grid, way, axis).ravel() for axis, way in ways])
    chances = np.repeat([(1 + drift * way) / len(ways) for _, way in ways], grid.size)
    return from_moves(np.tile(grid.ravel(), len(ways)), targets, chances, grid.size)


def weakly_joined(first, second, coupling):
    """Two chains, and one move each way. Columns that summed to one still do."""
    count, joined = first.shape[0], sparse.block_diag([first, second], "coo")
    sources, targets = np.append(joined.row, [0, count]), np.append(joined.col, [count, 0])
    chances = np.append(joined.data / 2, [coupling, coupling])
    return from_moves(sources, targets, chances, joined.shape[0])


def slowed(matrix, seed=0):
    """A chain whose columns sum to one, with each state made slower; and its exact law."""
    pace = np.random.default_rng(seed).uniform(0.1, 1, matrix.shape[0])
    moves = matrix.tocoo()
    slow = from_moves(moves.row, moves.col, moves.data * pace[moves.row], len(pace))
    return slow, 1 / pace / (1 / pace).sum()


def tandem_queues(side, arrival=0.15, first=0.35, second=0.45):
    """Two queues in a row, each of limited length. The law falls geometrically in both."""
    grid = np.arange(side**2).reshape(side, side)
    moves = [
        (grid[:-1], grid[1:], arrival),
        (grid[1:, :-1], grid[:-1, 1:], first),
        (grid[:, 1:], grid[:, :-1], second),
    ]
    parts = [(a.ravel(), b.ravel(), np.full(a.size, chance)) for a, b, chance in moves]
    return from_moves(*map(np.concatenate, zip(*parts, strict=True)), grid.size)


def exact_solution(matrix, inside, right_sides, transposed=False):
    """Solves (I - P) x = b on some states, in fractions. The diagonal makes rows sum to one."""
    moves = [[Fraction(p) for p in row] for row in np.asarray(matrix).tolist()]
    for state, row in enumerate(moves):
        row[state] -= sum(row)
    rows = [
        [-(moves[j][i] if transposed else moves[i][j]) for j in inside] + [Fraction(b)]
        for i, b in zip(inside, right_sides, strict=True)
    ]
    for k, pivot in enumerate(rows):
        pivot[:] = [entry / pivot[k] for entry in pivot]
        for row in rows:
            if row is not pivot and row[k]:
                row[:] = [entry - row[k] * other for entry, other in zip(row, pivot, strict=True)]
    return [row[-1] for row in rows]


def exact_law(matrix):
    visits = [1, *exact_solution(matrix, range(1, len(matrix)), matrix[0, 1:], transposed=True)]
    total = sum(visits)
    return np.array([float(number / total) for number in visits])
