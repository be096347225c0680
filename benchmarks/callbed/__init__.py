"""Machines, routers and servers in network namespaces, for the call benchmarks and tests. It needs Linux and root."""
