"""What crosses the network, with no knowledge of faces being drawn: messages, links, the host's server and the SFU."""
