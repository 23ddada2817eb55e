"""Reading a machine's logs, and cutting them into windows that can be replayed."""
