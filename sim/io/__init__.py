"""The user's files: reading them within limits, pointing at their lines, and writing outputs safely."""
