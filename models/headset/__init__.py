"""From headset cameras' pictures to a face latent."""
