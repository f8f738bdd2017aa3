"""From a verdict, an outcome or a timer to a case's next state and outgoing records."""
