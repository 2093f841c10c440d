"""The ways in which numbers and dates are written, and how to parse each of them.

Each way is a *cell format*: a string of two parts, such as "float:comma" or "dmy:D".
"""
