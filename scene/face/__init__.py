"""What is known of a face before any model: landmarks, ARKit weights, crops, and which parts are hidden."""
