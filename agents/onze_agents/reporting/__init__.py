"""A comparison's figures as text, HTML, CSV and JSON, and the report with its charts."""
