"""A robot's episodes, as pictures or in a window."""
