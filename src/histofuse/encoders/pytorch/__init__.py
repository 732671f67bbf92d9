"""Build, export and run networks in PyTorch. Without the extra `torch`, importing any of this says how to get it."""

from histofuse.extras import require_extra

require_extra("torch", "this work on a network")
