"""`tiletick advise`: finds what slows a launch, changes it, and simulates the change. See docs/advice.md."""
