"""What to do about a bad verdict, and the budget for doing it."""

from enum import Enum, auto

from sojourn.results.verdict import Kind, Verdict

MOST_DRAWS = 32_000
"""For each chain, at a target ESS of up to 400. A higher target raises it in proportion."""
MOST_RETUNINGS = 2
# Below this ESS for each draw, the tuning is at fault rather than the length of the run.
POOR_EFFICIENCY = 0.02
ENOUGH_TO_JUDGE = 200
MOMENT_OPERATIONS = 3e9


class Action(Enum):
    STOP = auto()
    LENGTHEN = auto()
    RETUNE = auto()


def most_draws(target_ess: float) -> int:
    return int(MOST_DRAWS * max(1, target_ess / 400))


def next_action(
    verdict: Verdict,
    chains: int,
    draws: int,
    draws_allowed: int,
    retunings: int | None,
    cheap: bool = False,
) -> Action:
    """`retunings` is how many there have been, or None if the user has fixed the tuning.
    A run is `cheap` if even its greatest length would be over in a moment.

    Lengths double, so that the verdict is asked for only a few times and luck has few chances.
    """
    kinds = verdict.kinds
    if not kinds or kinds & {Kind.NAN, Kind.IMPROPER, Kind.MISSED_MODE}:
        return Action.STOP
    if retunings is not None and retunings < MOST_RETUNINGS:
        poor = draws >= ENOUGH_TO_JUDGE and verdict.least_ess < POOR_EFFICIENCY * chains * draws
        if kinds & {Kind.DIVERGENCES, Kind.FROZEN, Kind.UNSETTLED} or (poor and retunings == 0):
            return Action.RETUNE
    within_reach = cheap or verdict.least_ess * draws_allowed / draws >= verdict.target_ess
    if kinds == {Kind.MIXING} and 2 * draws <= draws_allowed and within_reach:
        return Action.LENGTHEN
    return Action.STOP
