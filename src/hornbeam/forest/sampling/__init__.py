"""What every sampler works with: trees, leaf models, responses, histograms and grow-from-root."""
