"""From a policy file's text to the settings and rules that decisions consult."""
