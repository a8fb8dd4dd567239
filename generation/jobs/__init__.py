"""The job queue, and the job that deletes unused images."""
