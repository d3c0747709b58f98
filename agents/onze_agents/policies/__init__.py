"""Scripts, networks and tables, and how they are loaded."""
