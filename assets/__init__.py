"""Data only: graphs, the body template, demo avatars and demo input."""
