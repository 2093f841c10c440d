"""The ways in which numbers and dates are written, and how to parse each of them.

Each way is a *cell format*: a string of two parts, such as "float:comma" for floats with a decimal comma, or
"dmy:D" for dates in the order day, month, year, with no time of day.
"""
