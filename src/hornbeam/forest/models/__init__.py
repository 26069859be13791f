"""Models: fitting, predicting, inspecting, saving and summarising, without scikit-learn."""
