"""How well recipes do on held-out images. Returns tables and arrays, and draws nothing."""
