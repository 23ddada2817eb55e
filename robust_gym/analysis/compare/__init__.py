"""A new policy against an old one, on the same worlds and seeds."""
