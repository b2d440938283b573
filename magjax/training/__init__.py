"""MAG as a task of the one loop: its losses, its step, its data and its validation."""
