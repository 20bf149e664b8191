"""Assignment of records to training, validation and test splits, and to cross-validation folds."""
