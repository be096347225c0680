"""The face model: encoder, flow prior, latent fit and decoder."""
