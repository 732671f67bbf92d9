"""A recipe becomes the blocks to extract."""
