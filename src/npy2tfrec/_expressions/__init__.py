"""The conditions of `where=`, such as "age >= 18 and city != 'Oslo'". `condition.py` has the class that runs one."""
