"""What one outside library needs."""
