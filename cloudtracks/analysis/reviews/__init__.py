"""What follows from reviewers' verdicts: the sample that is dealt, and precision and recall."""
