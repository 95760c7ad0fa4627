"""Breaking simple substitution ciphers by Markov chain Monte Carlo."""

from sojourn.ciphers.language import Language
from sojourn.ciphers.result import Decipherment
from sojourn.ciphers.solve import decipher

__all__ = ["Decipherment", "Language", "decipher"]
