"""The motion models: prediction and completion."""
