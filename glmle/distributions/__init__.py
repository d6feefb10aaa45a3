"""Row log-likelihoods and their derivatives. This layer knows nothing of X, weights or pandas."""
