"""A model answers, and is saved and loaded. A `Model` holds a `Predictor`, which holds one or more `Stage`s."""
