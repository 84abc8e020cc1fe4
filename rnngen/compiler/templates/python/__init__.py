"""The C and the Python that all models share. rnngen copies this folder unchanged into each package."""
