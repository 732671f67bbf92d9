"""The learners that PyTorch trains, and their one training loop."""

from histofuse.extras import require_extra

require_extra("torch", "training a network")
