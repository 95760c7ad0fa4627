"""The top words of topics, and how well they go together."""

from typing import Any

import numpy as np

from sojourn.support.errors import OptionError


def top_columns(counts: np.ndarray, most: int) -> np.ndarray:
    """For each row, the columns of its largest values, largest first and ties from the left."""
    most = min(most, counts.shape[1])
    tops = np.empty((len(counts), most), np.intp)
    for top, row in zip(tops, counts, strict=True):
        contenders = np.flatnonzero(row >= np.partition(row, -most)[-most])
        top[:] = contenders[np.argsort(-row[contenders], kind="stable")[:most]]
    return tops


def coherence(counts: Any, tops: np.ndarray, measure: str) -> np.ndarray:
    """For each row of `tops`, a mean over its pairs of words, from the documents that hold them."""
    if measure not in ("npmi", "umass"):
        raise OptionError(f"measure must be 'npmi' or 'umass'; got {measure!r}.")
    columns, places = np.unique(tops, return_inverse=True)
    present = (counts[:, columns] > 0).astype(np.int32).T.tocsr()
    documents = counts.shape[0]
    higher, lower = np.triu_indices(tops.shape[1], 1)
    scores = np.zeros(len(tops))
    for topic, rows in enumerate(places.reshape(tops.shape) if len(higher) else []):
        holding = present[rows]
        together = (holding @ holding.T).toarray().astype(float)
        both, alone = together[higher, lower], together.diagonal()
        if measure == "umass":  # Mimno and others 2011
            scores[topic] = np.log((both + 1) / np.maximum(alone[higher], 1)).mean()
        else:  # Bouma 2009; where the ratio is undefined, its limit
            with np.errstate(divide="ignore", invalid="ignore"):
                mutual = np.log(both * documents / (alone[higher] * alone[lower]))
                npmi = mutual / -np.log(both / documents)
            scores[topic] = np.select([both == 0, both == documents], [-1, 1], npmi).mean()
    return scores
