"""Markov chains on finitely many states."""

from sojourn.markov.chain import MarkovChain

__all__ = ["MarkovChain"]
