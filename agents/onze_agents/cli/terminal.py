"""Text that is safe to print."""


def printable(text: str) -> str:
    """Spell out line breaks and control characters, so a name cannot steer the terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
