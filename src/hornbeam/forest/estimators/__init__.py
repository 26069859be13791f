"""The scikit-learn estimators: constructors, input checks, defaults and validation."""
