"""A conversion: a plan, parts that become records independently, and one commit."""
