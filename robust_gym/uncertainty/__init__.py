"""The worst case of one distribution under TV, KL and chi-square uncertainty."""
