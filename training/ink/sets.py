from ...scene.ink.sets import InkSet, find_set, load_set  # noqa: F401
