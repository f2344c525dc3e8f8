"""What Henchmen keeps of its calls."""
