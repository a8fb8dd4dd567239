"""The version of the whole project, which is stored with every generated image."""

__version__ = "0.3.0"
