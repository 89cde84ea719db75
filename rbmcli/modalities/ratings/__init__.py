"""Long tables of users, items and ratings."""
