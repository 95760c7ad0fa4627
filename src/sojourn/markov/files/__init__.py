"""A chain from a table in a file: a matrix, a list of moves, or a log of events."""

import warnings
from pathlib import Path

from sojourn.markov.files import event_log, matrices
from sojourn.markov.files.reading import Choices, Reading
from sojourn.support.errors import OptionError
from sojourn.support.tables import read_cells


def read_chain(path: Path, choices: Choices) -> Reading:
    cells = read_cells(path)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        reading = None
        if not (choices.state or choices.by or choices.time):
            reading = matrices.read_matrix(cells, choices) or matrices.read_moves(cells, choices)
        if reading is None and (choices.counts or choices.transpose):
            raise OptionError(f"--counts and --transpose are for a matrix, and {path} is not one.")
        reading = reading or event_log.read(cells, choices)
    reading.notes.extend(str(w.message) for w in caught if w.category is UserWarning)
    return reading
