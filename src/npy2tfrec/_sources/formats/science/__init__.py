"""The array formats of science, each over its own library. The extra `science` installs those."""
