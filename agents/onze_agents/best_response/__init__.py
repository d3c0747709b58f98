"""The parts and the rounds of a game, and the walk that finds a best response in one."""


def in_words(seconds: float) -> str:
    """A projected time, in words that claim no more precision than it has."""
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{float(f'{seconds / length:.2g}'):,.6g} {unit}"
    return f"{seconds:.2g} seconds" if seconds < 10 else f"{seconds:.0f} seconds"
