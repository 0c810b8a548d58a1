"""Networks, action distributions, value heads, and the units that they work in."""
