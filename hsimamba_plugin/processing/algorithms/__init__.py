"""The Processing algorithms: one module each, in one package per Toolbox group."""
