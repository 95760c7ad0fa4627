"""What `sojourn topics` adds to the estimator: reading corpora, finding words, and reporting."""
