"""The Gymnasium environments, their opponents and pools. No rules are here."""
