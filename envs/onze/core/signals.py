from onze.engine.signals import uninterrupted as uninterrupted
