"""Writers of video, sound, mocap protocols and the virtual camera. `session.outputs` feeds them."""
