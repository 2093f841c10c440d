"""What `inspect --plot` draws."""
