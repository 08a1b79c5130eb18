"""Pictures with labelled joints: scoring estimators on them, and training estimators."""
