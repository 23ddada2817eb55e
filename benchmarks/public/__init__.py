"""How much the well-known open locomotion policies can take."""
