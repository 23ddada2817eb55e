"""Whatever a user calls a policy, behind the one interface that simulators play: `Actor`."""
