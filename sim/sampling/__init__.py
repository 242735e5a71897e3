"""What to simulate of a large launch, the error of the estimate, and how the verdict still covers all of it."""
