"""The motion models: prediction and completion."""

BACKBONES = ("rnn", "transformer")
# The transformer predicts as well, but its step is slower.
BEST = {"prediction": "rnn", "completion": "rnn", "continuation": "rnn"}
