"""scikit-learn's interface to the fitted models."""
