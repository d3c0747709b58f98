"""What stands behind the PettingZoo, Gymnasium and SB3 environments. No rules are here."""

COMPILED_PART = "the environments"
