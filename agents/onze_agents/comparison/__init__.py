"""`compare`: a whole evaluation, from the entrants to findings that print and save."""
