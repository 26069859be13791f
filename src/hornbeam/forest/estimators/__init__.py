"""The scikit-learn faces of the models: their public names, documentation and conventions."""
