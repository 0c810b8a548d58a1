"""What is deployed: the schema, the networks and the decoding, and how they are stored."""
