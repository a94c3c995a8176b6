"""Models: training, versions, and what can be asked of one."""
