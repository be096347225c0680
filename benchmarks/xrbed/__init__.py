"""A real Monado with a scripted headset, on a machine of `callbed`."""
