"""Monte Carlo integration, expectations, and importance and rejection sampling."""

from sojourn.integration.driver import integrate
from sojourn.integration.importance import importance_sample
from sojourn.integration.means import expectation
from sojourn.integration.rejection import rejection_sample

__all__ = ["expectation", "importance_sample", "integrate", "rejection_sample"]
