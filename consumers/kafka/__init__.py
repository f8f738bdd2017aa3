"""The only code that touches aiokafka, with every workaround that library needs."""
