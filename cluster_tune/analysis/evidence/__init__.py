"""What the runs on the test instances show."""
