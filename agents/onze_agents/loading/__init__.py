"""From a name, a file or an object to a policy."""
