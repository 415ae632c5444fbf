"""Rubric, claims and GO/NO-GO reports, in the JSON of plexusone/structured-evaluation.

The public names are listed in `__init__.pyi`. Each is imported on first use.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
