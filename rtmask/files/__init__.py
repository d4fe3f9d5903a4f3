"""Reading and writing files, containers, pipes and folders."""
