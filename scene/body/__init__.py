"""The skeleton, hands and figure, and motion on our own rig or a foreign one."""
