"""Is a policy wired rightly to its robot? If it is not, which of the usual mistakes was made?"""
