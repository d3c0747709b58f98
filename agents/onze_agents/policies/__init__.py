"""Scripts, networks and tables, and how they are loaded."""

COMPILED_PART = "the policies"
