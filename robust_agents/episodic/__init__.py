"""Agents that plan afresh before each episode: ORBIT and its relatives."""
