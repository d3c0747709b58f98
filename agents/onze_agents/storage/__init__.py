"""What Onze keeps on disk: checkpoints, run folders and the cache."""
