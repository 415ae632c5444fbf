"""Every environment variable, parsed once into frozen models."""

from streamproc.settings.section import Address, InvalidSettingError, Section
from streamproc.settings.settings import Settings, load_settings

__all__ = ["Address", "InvalidSettingError", "Section", "Settings", "load_settings"]
