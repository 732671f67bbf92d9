"""Handcrafted descriptors: an 8-bit array becomes a vector by a formula. Each one's code loads on first use."""

from histofuse.descriptors.inputs import CHANNELS, CONVENTIONS
from histofuse.descriptors.registry import DESCRIPTORS, Descriptor, describe, feature_names

__all__ = ["CHANNELS", "CONVENTIONS", "DESCRIPTORS", "Descriptor", "describe", "feature_names"]
