"""The figures of the RFL-TV and ORBIT papers, and some that they leave out."""
