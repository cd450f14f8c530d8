"""The stages of a screen, and the tasks that they are cut into."""
