"""jbo inside other tools. Each module needs its own extra, and `import jbo` loads none."""
