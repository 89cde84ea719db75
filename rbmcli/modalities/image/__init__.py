"""Images, as pixels, whitened principal components or patches."""
