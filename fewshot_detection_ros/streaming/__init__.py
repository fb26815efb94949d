"""Detection on a camera's stream: scheduling the networks, reusing their work, and tracking."""
