"""A model's answers over the tiles of a whole slide. Returns tables and arrays, and draws nothing."""
