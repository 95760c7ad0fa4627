"""Topic models: latent Dirichlet allocation by collapsed Gibbs sampling."""

from sojourn.topics.estimator import LDA

__all__ = ["LDA"]
