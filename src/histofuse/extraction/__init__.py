"""The one loop from images to feature matrices. It knows no labels and fits nothing."""
