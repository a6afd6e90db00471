"""All that depends on the processor, the system or its C library."""
