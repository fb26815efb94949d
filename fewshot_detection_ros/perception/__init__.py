"""What one picture shows: regions and their features, the closest object, motion and 3D."""
