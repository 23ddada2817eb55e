"""Results as one HTML file that needs no network. These modules show figures, and work out none."""
