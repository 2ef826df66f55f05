"""Find trials that must stay on one side of every split."""
