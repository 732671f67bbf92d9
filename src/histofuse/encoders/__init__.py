"""An array becomes a vector through a network cut at a layer. Only building or exporting one imports torch."""
