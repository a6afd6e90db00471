"""The walk through bytecode: abstract states, their forks and joins, and the building of the graph."""
