"""What happens between a job and a folder that already holds results, before any run is made."""
