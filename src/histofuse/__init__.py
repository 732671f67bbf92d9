"""Classify breast histopathology images, and learn how well a model does on new patients."""

__version__ = "0.1.0"
