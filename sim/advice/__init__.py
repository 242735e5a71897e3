"""What the advisors of all machines share. Start at `study`. Each machine's own advice is in `hw/`."""
