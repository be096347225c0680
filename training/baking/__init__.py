"""The steps that make `assets/template.npz`. `training.template` runs them."""
