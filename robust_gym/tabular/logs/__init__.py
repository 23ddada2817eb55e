"""From a table of what happened to a plan with a guarantee."""
