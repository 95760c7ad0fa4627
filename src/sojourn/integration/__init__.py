"""Monte Carlo integration, expectations, and importance and rejection sampling."""

from sojourn.integration.driver import integrate

__all__ = ["integrate"]
