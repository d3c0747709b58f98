"""Scripts, networks and tables, and the checks of any policy."""
