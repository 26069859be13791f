"""Most Relevant Explanation: what best explains the observations in a Bayesian network."""
