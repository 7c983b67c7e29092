"""The parts of the `nonlinear` model: equations, the gallery, fitting and inference."""
