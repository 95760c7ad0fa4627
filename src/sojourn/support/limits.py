"""Stated limits of size."""

import psutil

from sojourn.support.errors import LimitError

DENSE_METRIC_DIMENSIONS = 4_000
LARGEST_INTEGER = 1e14
"""For a bound of an `Integer`. Draws past it are taken to be leaving for infinity."""
# Draws may fill this share of the machine's memory; diagnostics and export need the rest.
DRAWS_SHARE_OF_MEMORY = 0.5


def most_stored_bytes() -> int:
    return int(DRAWS_SHARE_OF_MEMORY * psutil.virtual_memory().total)


def require_room(needed: int, advice: str) -> None:
    if needed > (limit := most_stored_bytes()):
        raise LimitError(
            f"The draws would take {needed / 1e9:,.1f} GB, and the limit is {limit / 1e9:,.1f} GB "
            f"(half of this machine's memory). {advice}"
        )
