"""What people read: the terminal, HTML, Markdown and JUnit XML."""
