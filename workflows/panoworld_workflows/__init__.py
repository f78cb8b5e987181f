"""What runs and when: the command line, recipes and the step runner."""
