"""Hand the gate's tools to a model. Each module needs the library that it is named for."""
