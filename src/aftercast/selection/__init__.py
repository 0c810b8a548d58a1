"""`Auto`: candidates along the path from the logs' behaviour, and the choice among them."""
