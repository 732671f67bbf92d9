"""An array becomes a vector through a network cut at a layer. Only `pytorch/` imports torch."""
