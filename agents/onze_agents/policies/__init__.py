"""Scripts, networks and tables, and the checks of any policy."""

COMPILED_PART = "the policies"
