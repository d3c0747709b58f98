"""Who plays Onze, and how well."""

import lazy_loader

# `__init__.pyi` lists the public names. Each is imported on first use, so an environment that
# wants one baseline does not pay for the rest. No submodule may share one of those names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
