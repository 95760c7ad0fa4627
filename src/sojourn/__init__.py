"""Markov chain Monte Carlo that learns the geometry and says whether to trust the answer."""

from importlib import import_module
from typing import Any

from sojourn.support.settings import configure_jax

__version__ = "0.1.0.dev0"

# Modules load on first use, so that the command line does not wait for JAX.
_EXPORTS = {
    "model.model": ["Model"],
    "spaces.elementwise": ["Real", "Positive", "Interval"],
    "spaces.vectors": ["Ordered", "Simplex"],
    "spaces.matrices": ["Correlation", "Covariance"],
    "spaces.curved": ["Circle", "Sphere", "Stiefel", "Rotation"],
    "spaces.implicit": ["Implicit"],
    "spaces.discrete": ["Integer", "Permutation"],
    "kernels.metropolis": ["Metropolis"],
    "kernels.hastings": ["MetropolisHastings", "Conditional"],
    "kernels.slice": ["Slice"],
    "kernels.ensemble": ["Ensemble"],
    "kernels.gibbs": ["Gibbs"],
    "kernels.tempering": ["Tempered"],
    "kernels.nuts": ["NUTS"],
    "kernels.hmc": ["HMC"],
    "run.sample": ["sample", "last_fit"],
    "run.evidence": ["log_evidence"],
    "run.trajectory": ["trajectory"],
    "results.fit": ["Fit", "load"],
    "integration": ["integrate", "expectation", "importance_sample", "rejection_sample"],
    "markov": ["MarkovChain"],
    "topics": ["LDA"],
    "ciphers": ["decipher", "Decipherment", "Language"],
    "support.estimate": ["Estimate"],
    "support.errors": [
        "SojournError",
        "ModelError",
        "DataError",
        "OptionError",
        "LimitError",
        "FileError",
        "ConvergenceWarning",
        "Interrupted",
    ],
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'sojourn' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"sojourn.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


configure_jax()
