"""The service's store as a table: its records with their labels and scores, and related tables."""
