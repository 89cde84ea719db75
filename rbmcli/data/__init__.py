"""Users' files as checked arrays, and the input scaling that suits them."""
