"""Hair and clothes: textured, translucent surfaces over the skin mesh, fitted to matted pictures."""
