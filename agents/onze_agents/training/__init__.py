"""The run loop, and the algorithms that it drives. Only the algorithms need torch to import."""
