"""What can drive an avatar: each kind of `--source`, and the solver that turns its samples into presences."""
