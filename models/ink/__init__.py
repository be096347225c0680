"""The ink models, which work in the plane of the writing."""
