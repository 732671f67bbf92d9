"""scikit-learn estimators, and the plain arrays that they leave behind for prediction."""
