"""A fitted recipe: fit, predict, save and load, and the one out-of-fold loop."""
