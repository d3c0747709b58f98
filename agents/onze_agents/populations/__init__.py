"""Policies that are made of others: a weighted mixture, and a policy for each seat."""
