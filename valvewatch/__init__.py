"""Streaming anomaly detection for control valves."""

import lazy_loader

# The names are listed in __init__.pyi and load on first use, so `--help` imports no numerics.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
