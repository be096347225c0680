"""The networks, the latent fit and the engines that run them."""
