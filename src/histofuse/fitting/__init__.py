"""Features and labels become a predictor. Each file fits the record of its name in `model/`."""
