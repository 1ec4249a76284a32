"""What is shown: the results record and its HTML, JUnit and Markdown forms."""
