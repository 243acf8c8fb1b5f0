"""What runs cost, in words."""

from stepwatch.analysis.views.spending import Shortening, Spending
from stepwatch.text import number


def hours_text(hours: float) -> str:
    return f"{number(hours, 3)} device-hours"


def shares_of(spending: Spending) -> dict[str, float | None]:
    parts = {"start-up": spending.start_up, "steps": spending.steps, "failed runs": spending.failed}
    return {name: hours and hours / (spending.device_hours or 1) for name, hours in parts.items()}


def spending_text(spending: Spending) -> str:
    """`41.2 device-hours: 20% start-up, 75% steps, 5% failed runs`."""
    shares = ", ".join(
        f"{share:.0%} {name}" for name, share in shares_of(spending).items() if share is not None
    )
    return f"{hours_text(spending.device_hours)}: {shares}"


def night_sentence(spending: Spending) -> str:
    return f"a night takes {spending_text(spending)}"


def shortening_text(found: Shortening) -> str:
    return (
        f"{found.steps:,} steps of its {found.of_steps:,} would have given the same step times, "
        f"and saved {hours_text(found.saves)} a run"
    )
