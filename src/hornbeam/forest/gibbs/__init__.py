"""The model, its terms, and the Gibbs sampler that draws them."""
