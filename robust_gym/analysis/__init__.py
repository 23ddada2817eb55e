"""Questions that choose their own worlds: what matters, what breaks a policy, and what does not."""
