"""Looking inside a fitted forest: importance, partial dependence and SHAP values."""
