"""The base classes and the management commands of the console."""
