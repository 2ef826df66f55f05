"""General helpers that know nothing of EEG."""
