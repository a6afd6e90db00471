"""All that is learnt from running code, for capture to use: `store.py` keeps it, and `observer.py` gathers most."""
