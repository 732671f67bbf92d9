"""Labels and probabilities become scores, with intervals from resampling patients."""
